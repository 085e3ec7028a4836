package egress

import (
	"net/http"
	"slices"
	"strings"

	"bulkhead/policy"
)

// loginParameters are where the model vendors' APIs take a key in a URL.
var loginParameters = []string{"key", "$key", "api_key", "api-key", "apikey", "access_token", "oauth_token", "bearer_token"}

// hasExclusive reports whether a host takes no login but these credentials.
func hasExclusive(credentials []Credential) bool {
	return slices.ContainsFunc(credentials, func(c Credential) bool { return c.Exclusive })
}

// checkLogin refuses a request that logs in with anything but a reference, since it could carry the fork's
// data to someone else's account. It drops the headers that may hold a login of another kind.
func checkLogin(r *http.Request, credentials []Credential) policy.Decision {
	r.Header.Del("Cookie")
	var logins []string
	for _, name := range authorizationHeaders {
		logins = append(logins, r.Header.Values(name)...)
	}
	for name, values := range r.URL.Query() {
		if slices.Contains(loginParameters, strings.ToLower(name)) {
			logins = append(logins, values...)
		}
	}
	if protocols := strings.Join(r.Header.Values("Sec-Websocket-Protocol"), ","); strings.Contains(strings.ToLower(protocols), "key") {
		logins = append(logins, protocols)
	}
	for _, login := range logins {
		if scheme, token, found := strings.Cut(login, " "); found && strings.EqualFold(scheme, "Bearer") {
			login = token
		}
		if login != "" && !slices.ContainsFunc(credentials, func(c Credential) bool { return c.Reference == login }) {
			return refusal("other-key", "only the key that the agent was started with may be used at %s", r.Host)
		}
	}
	return policy.Decision{Allowed: true}
}
