package egress

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"bulkhead/policy"
)

// maxRequests bounds those of one fork that are under way.
const maxRequests = 256

// methodOverrides would have a server act on another method than the one that was judged.
var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// exchange handles the requests of one connection.
type exchange struct {
	*connection
	transport http.RoundTripper
	secure    bool
	// authorization is the last header with which the operator's login succeeded, if the host is a registry.
	authorization atomic.Value
}

func (e *exchange) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refuse := func(decision policy.Decision) {
		e.refuse(w, decision)
		discardBody(w, r)
	}
	if !e.requests.tryTake() {
		refuse(refusal("too-many", "a fork can have %d requests under way", maxRequests))
		return
	}
	defer e.requests.release()
	credentials, err := e.credentials()
	if err != nil {
		e.fail(w, err, nil)
		return
	}
	exclusive := hasExclusive(credentials)
	credentials = slices.DeleteFunc(credentials, func(c Credential) bool { return !e.secure && !c.Cleartext })
	in := e.describe(opRequest, e.to)
	guarded := in.PullOnly || len(credentials) > 0
	// Policy cannot read a WebSocket's messages, so only an agent's own key may open one.
	decision := e.checkForm(r, in.PullOnly || guarded && !exclusive)
	if decision.Allowed && exclusive {
		decision = checkLogin(r, credentials)
	}
	if !decision.Allowed {
		refuse(decision)
		return
	}
	// The transport gets a copy, in which the references have been swapped.
	header := r.Header.Clone()
	secrets := newSecrets(credentials)
	in.Credentials = secrets.swap(header, credentials)
	if decision := e.judgeRequest(w, r, in, len(credentials) > 0); !decision.Allowed {
		refuse(decision)
		return
	}
	transport := e.transport
	if in.usesLogins && in.PullOnly && e.secure {
		if transport, err = e.withLogin(); err != nil {
			e.fail(w, err, nil)
			return
		}
	}
	if in.PullOnly {
		keepDownloadHeaders(header)
	}
	if guarded {
		for _, name := range methodOverrides {
			header.Del(name)
		}
		// The headers that it lists would be taken out after they were judged.
		if header.Del("Connection"); header.Get("Upgrade") != "" {
			header.Set("Connection", "Upgrade")
		}
	}
	r = r.WithContext(r.Context())
	r.Header = header
	if len(credentials) == 0 {
		e.forward(w, r, transport, nil)
		return
	}
	scrubbed := &scrubbedWriter{ResponseWriter: w, secrets: secrets}
	e.forward(scrubbed, r, readable{transport, secrets}, secrets)
	scrubbed.finish() // Not deferred: a reply that breaks off ends in a panic.
}

// checkForm refuses a request whose form would let it reach another host, or bypass the policy.
func (e *exchange) checkForm(r *http.Request, noWebSocket bool) policy.Decision {
	upgrade := strings.Join(r.Header.Values("Upgrade"), ",")
	switch host := canonical((&url.URL{Host: r.Host}).Hostname()); {
	case host != e.to.Host:
		return refusal("server-name", "HTTP asked for the host %q", host)
	case r.Method == http.MethodConnect, r.URL.Opaque != "":
		return refusal("tunnel", "the gateway opens no tunnels")
	case strings.EqualFold(upgrade, "h2c"): // An offer, which a client does without.
		r.Header.Del("Upgrade")
	case upgrade != "" && (noWebSocket || !strings.EqualFold(upgrade, "websocket")):
		return refusal("tunnel", "the gateway cannot follow an upgrade to %q here", upgrade)
	}
	return policy.Decision{Allowed: true}
}

func (e *exchange) forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, secrets *secrets) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
	w.Header()["Content-Type"] = nil                     // Or net/http would guess one.
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", e.to.String()
			if e.secure {
				r.Out.URL.Scheme = "https"
			}
		},
		ModifyResponse: func(*http.Response) error {
			e.allowed()
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() != nil {
				e.allowed() // The request may have left before the client did.
				return
			}
			e.fail(w, err, secrets)
		},
	}
	proxy.ServeHTTP(w, r)
}

func (e *exchange) refuse(w http.ResponseWriter, decision policy.Decision) {
	e.count(e.to, decision)
	http.Error(w, explain(decision), http.StatusForbidden)
}

func (e *exchange) fail(w http.ResponseWriter, err error, secrets *secrets) {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		e.refuse(w, blocked.Decision)
		return
	}
	reason := secrets.hide(err.Error()) // It may quote a reply.
	e.countFailure(e.to, reason)
	http.Error(w, "bulkhead: "+e.to.String()+": "+reason, http.StatusBadGateway)
}
