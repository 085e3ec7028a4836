package preview

import (
	"context"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// tokenName is that of the query parameter and of the cookie.
	tokenName = "bulkhead-preview"
	// maxConnections bounds the daemon's descriptors that browsers can take.
	maxConnections = 512
	// recheckEvery is how soon a WebSocket or a download ends after its link does.
	recheckEvery = time.Second
	// idleTime is short, since an open connection keeps a fork from counting as idle.
	idleTime = 30 * time.Second
)

// Forks is what the server needs of the daemon.
type Forks interface {
	// Admit returns the name of a link's fork, if that exists and the link's issuer may still show it.
	Admit(ctx context.Context, link Link) (name string, ok bool)
	// Dial connects to the link's port, and starts the fork if it is stopped.
	Dial(ctx context.Context, link Link) (net.Conn, error)
}

// Server answers for all previews.
type Server struct {
	site  Site
	links *Links
	forks Forks
	proxy *httputil.ReverseProxy
}

type linkKey struct{}

func linkOf(ctx context.Context) Link { return ctx.Value(linkKey{}).(Link) }

// NewServer does not listen yet.
func NewServer(site Site, links *Links, forks Forks) *Server {
	s := &Server{site: site, links: links, forks: forks}
	s.proxy = &httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return forks.Dial(ctx, linkOf(ctx)) },
			IdleConnTimeout: idleTime, MaxIdleConns: maxConnections / 8, MaxResponseHeaderBytes: 64 << 10, DisableCompression: true,
		},
		Rewrite: func(r *httputil.ProxyRequest) {
			// Connections are pooled by this host, so none serves two forks.
			r.Out.URL.Scheme, r.Out.URL.Host = "http", linkOf(r.In.Context()).label()
			filterRequest(r.Out.Header)
			r.Out.Header.Set("X-Forwarded-Host", r.In.Host)
			r.Out.Header.Set("X-Forwarded-Proto", site.scheme)
		},
		ModifyResponse: func(response *http.Response) error {
			filterResponse(response.Header, site, linkOf(response.Request.Context()))
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
			refuse(w, http.StatusBadGateway, fmt.Sprintf("Nothing answers on port %d of the fork. Its owner can look with `bulkhead repo status`.", linkOf(r.Context()).Port))
		},
		ErrorLog: log.New(io.Discard, "", 0), // A fork must not fill the daemon's log.
	}
	return s
}

// Serve answers on the listener until stop is called.
func (s *Server) Serve(listener net.Listener) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: idleTime, MaxHeaderBytes: 64 << 10, ErrorLog: s.proxy.ErrorLog,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // It ends only when it is closed.
	return func() { cancel(); server.Close() }
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	label, isApp := s.site.parseHost(r.Host)
	if label == "" {
		refuse(w, http.StatusMisdirectedRequest, "This host name is not under preview.url. A reverse proxy must pass on the Host header.")
		return
	}
	page, tokens := withoutToken(r.URL)
	inQuery := len(tokens) > 0
	if !inQuery {
		for _, cookie := range r.CookiesNamed(tokenName) {
			tokens = append(tokens, cookie.Value)
		}
	}
	for _, token := range tokens {
		link, name, ok := s.admit(r.Context(), token)
		switch {
		case !ok || link.label() != label:
			continue
		case !isApp:
			s.frame(w, link, name, withToken(page, token))
		case r.Header.Get("Sec-Fetch-Dest") == "document":
			redirect(w, s.site.frameOrigin(link)+withToken(page, token))
		case r.Header.Get("Service-Worker") != "": // It could make up pages that have no policy.
			refuse(w, http.StatusForbidden, "A preview cannot have a service worker.")
		case inQuery:
			http.SetCookie(w, &http.Cookie{
				Name: tokenName, Value: token, Path: "/", Expires: link.Expires, HttpOnly: true, Secure: s.site.scheme == "https", SameSite: http.SameSiteLaxMode,
			})
			redirect(w, s.site.appOrigin(link)+page)
		default:
			s.forward(w, r, link, token)
		}
		return
	}
	refuse(w, http.StatusForbidden, "This preview link is incomplete, has expired or was revoked. Ask for a new one.")
}

func (s *Server) admit(ctx context.Context, token string) (link Link, name string, ok bool) {
	if link, ok = s.links.find(token); ok {
		name, ok = s.forks.Admit(ctx, link)
	}
	return link, name, ok
}

func (s *Server) forward(w http.ResponseWriter, r *http.Request, link Link, token string) {
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), linkKey{}, link))
	defer cancel()
	go func() {
		defer cancel()
		for ok := true; ok; _, _, ok = s.admit(ctx, token) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(recheckEvery):
			}
		}
	}()
	s.proxy.ServeHTTP(finalOnly{w}, r.WithContext(ctx))
}

// finalOnly drops informational responses, whose headers would pass unfiltered and can make a browser connect elsewhere.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

const framePage = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s · Bulkhead preview</title>
<style>
body { margin: 0; height: 100dvh; display: flex; flex-direction: column; font: 13px system-ui, sans-serif; }
p { margin: 0; padding: .4rem .75rem; background: #fd6; color: #000; }
iframe { flex: 1; border: 0; }
</style>
<p>A preview of the fork <b>%[1]s</b>. Do not type a real password into it.</p>
<iframe title="%[1]s" sandbox="` + sandboxFlags + `" src="%[2]s"></iframe>
</html>
`

func (s *Server) frame(w http.ResponseWriter, link Link, name, page string) {
	ownHeaders(w, "frame-src "+s.site.appOrigin(link)+"; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	fmt.Fprintf(w, framePage, html.EscapeString(name), html.EscapeString(s.site.appOrigin(link)+page))
}

func ownHeaders(w http.ResponseWriter, policy string) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; "+policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
}

func refuse(w http.ResponseWriter, status int, message string) {
	ownHeaders(w, "sandbox")
	http.Error(w, message, status)
}

func redirect(w http.ResponseWriter, to string) {
	ownHeaders(w, "sandbox")
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

// withoutToken returns the path and the rest of the query as the client spelled them.
func withoutToken(address *url.URL) (page string, tokens []string) {
	rest := slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(parameter string) bool {
		token, found := strings.CutPrefix(parameter, tokenName+"=")
		if found {
			tokens = append(tokens, token)
		}
		return found
	})
	if page = "/" + strings.TrimPrefix(address.EscapedPath(), "/"); len(rest) > 0 && address.RawQuery != "" {
		page += "?" + strings.Join(rest, "&")
	}
	return page, tokens
}

func withToken(page, token string) string {
	if strings.Contains(page, "?") {
		return page + "&" + tokenName + "=" + token
	}
	return page + "?" + tokenName + "=" + token
}
