package preview

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// sandboxFlags leave out pop-ups, downloads and navigating the top page.
const sandboxFlags = "allow-scripts allow-same-origin allow-forms allow-modals"

// The lists have names in canonical form. One that ends in a hyphen is a prefix.
var (
	// fromProxies are how reverse proxies and their sign-in services tell who a user is.
	fromProxies = []string{
		"X-Forwarded-", "X-Real-Ip", "X-Original-", "X-Auth-Request-", "X-Authentik-", "X-Pomerium-", "X-Webauth-", "Remote-", "Tailscale-",
		"Cf-", "X-Amzn-", "X-Goog-", "X-Ms-",
	}
	// passedBack are the fork's response headers that a browser gets. Others can name a host to report to or connect to.
	passedBack = []string{
		"Accept-Ranges", "Allow", "Connection", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Length", "Content-Range", "Content-Type",
		"Date", "Etag", "Last-Modified", "Location", "Retry-After", "Upgrade", "Vary", "Sec-Websocket-", "Grpc-", "Hx-", "Turbo-", "X-",
	}
	// forProxies are X- headers that would steer a reverse proxy, or break the frame.
	forProxies = []string{"X-Accel-", "X-Sendfile", "X-Sendfile2", "X-Lighttpd-", "X-Litespeed-", "X-Reproxy-", "X-Frame-Options"}
)

func isIn(list []string, name string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		return name == entry || strings.HasSuffix(entry, "-") && strings.HasPrefix(name, entry)
	})
}

// filterRequest takes out the reviewer's credentials.
func filterRequest(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isIn(fromProxies, name) })
	// The fork cannot ask for a password, so only a bearer token can be its own.
	if !strings.HasPrefix(header.Get("Authorization"), "Bearer ") {
		header.Del("Authorization")
	}
	own := ownCookies(header.Values("Cookie"))
	if header.Del("Cookie"); own != "" {
		header.Set("Cookie", own)
	}
}

func filterResponse(header http.Header, site Site, link Link) {
	cookies := header.Values("Set-Cookie")
	maps.DeleteFunc(header, func(name string, _ []string) bool { return !isIn(passedBack, name) || isIn(forProxies, name) })
	for _, cookie := range cookies {
		header["Set-Cookie"] = append(header["Set-Cookie"], markCookie(cookie)...)
	}
	// An application may know only its own address.
	if to, err := url.Parse(header.Get("Location")); err == nil && slices.Contains([]string{"localhost", "127.0.0.1"}, to.Hostname()) {
		to.Scheme, to.Host, to.User = "", "", nil
		header.Set("Location", site.appOrigin(link)+to.String())
	}
	for name, value := range map[string]string{
		"Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; object-src 'none'; base-uri 'self'; form-action 'self'; " +
			"frame-ancestors 'self' " + site.frameOrigin(link) + "; sandbox " + sandboxFlags,
		// Where a browser knows it, this also covers WebRTC and look-ups of names.
		"Connection-Allowlist":         "(response-origin);redirects=allow",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Origin-Agent-Cluster":         "?1",
		"Referrer-Policy":              "same-origin",
		"X-Dns-Prefetch-Control":       "off",
		"X-Robots-Tag":                 "noindex",
		"Cache-Control":                "private, no-cache", // A shared cache would answer without a token.
	} {
		header.Set(name, value)
	}
}
