package egress

import (
	"net/http"
	"slices"
	"strings"

	"bulkhead/policy"
)

// loginParameters are where the model vendors' APIs take a key in a URL. An upload's id is as good as its owner's key.
var loginParameters = []string{"key", "$key", "api_key", "api-key", "apikey", "access_token", "oauth_token", "bearer_token", "upload_id"}

// hasExclusive reports whether a host takes no login but these credentials.
func hasExclusive(credentials []Credential) bool {
	return slices.ContainsFunc(credentials, func(c Credential) bool { return c.Exclusive })
}

// checkLogin refuses a request that logs in with anything but a reference, or can send data and has no login, since it could
// carry the fork's data to someone else's account. It drops the headers that may hold a login of another kind.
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
	logins = slices.DeleteFunc(logins, func(login string) bool { return login == "" })
	if len(logins) == 0 && (r.ContentLength != 0 || r.Header.Get("Upgrade") != "") {
		return refusal("other-key", "nothing may be sent to %s without the key that the agent was started with", r.Host)
	}
	for _, login := range logins {
		if scheme, token, found := strings.Cut(login, " "); found && strings.EqualFold(scheme, "Bearer") {
			login = token
		}
		if !slices.ContainsFunc(credentials, func(c Credential) bool { return c.Reference == login }) {
			return refusal("other-key", "only the key that the agent was started with may be used at %s", r.Host)
		}
	}
	return policy.Decision{Allowed: true}
}
