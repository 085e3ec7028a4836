package egress

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"bulkhead/internal/text"
)

const maxTokenReply = 64 << 10

// dockerHub is the name under which `docker login` files the registry of dockerHubHost.
const dockerHub, dockerHubHost = "index.docker.io", "registry-1.docker.io"

var (
	// pullPath matches the registry paths for which the operator's login is used.
	pullPath       = regexp.MustCompile(`^/v2/(([a-z0-9][a-z0-9._/-]*)/((manifests|blobs|referrers)/[\w][\w.:+-]*|tags/list))?$`)
	challengeField = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

// loginFor returns the operator's login at a registry as Basic encodes it, or "".
func (h *Host) loginFor(registry Rule) (string, error) {
	content, err := os.ReadFile(h.LoginFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var config struct {
		Auths map[string]struct{ Auth string }
	}
	if err != nil || json.Unmarshal(text.Decode(content), &config) != nil { // The cause may quote the file.
		return "", errors.New("the operator's registry logins cannot be read")
	}
	for server, entry := range config.Auths {
		host, _, _ := strings.Cut(strings.TrimPrefix(server, "https://"), "/")
		if host == dockerHub {
			host = dockerHubHost
		}
		if rule, err := ParseRule(host); err != nil || !rule.covers(registry) {
			continue
		}
		if entry.Auth == "" {
			return "", errors.New("the operator's login is kept by a credential helper, which the gateway does not run")
		}
		return entry.Auth, nil
	}
	return "", nil
}

// withLogin returns the transport for a registry.
func (e *exchange) withLogin() (http.RoundTripper, error) {
	basic, err := e.host.loginFor(e.to)
	if basic == "" {
		return e.transport, err
	}
	return loginTransport{e.transport, "Basic " + basic, &e.authorization}, nil
}

// loginTransport answers a registry's authentication challenges itself. The fork sees neither the login nor a token,
// which at some registries is the password in another form.
type loginTransport struct {
	http.RoundTripper
	login string
	// last is the authorization that the registry last asked for.
	last *atomic.Value
}

func (t loginTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	match := pullPath.FindStringSubmatch(r.URL.Path)
	if match == nil || r.ContentLength != 0 || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return t.RoundTripper.RoundTrip(r)
	}
	last, _ := t.last.Load().(string)
	reply, err := t.send(r, last)
	if err != nil || reply.StatusCode != http.StatusUnauthorized {
		return reply, err
	}
	reply.Body.Close()
	authorization := t.login
	if challenge := reply.Header.Get("Www-Authenticate"); strings.HasPrefix(strings.ToLower(challenge), "bearer") {
		if authorization, err = t.fetchToken(r, challenge, match[2]); err != nil {
			return nil, fmt.Errorf("log in with the operator's login: %w", err)
		}
	}
	t.last.Store(authorization)
	return t.send(r, authorization)
}

func (t loginTransport) send(r *http.Request, authorization string) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Authorization")
	if authorization != "" {
		r.Header.Set("Authorization", authorization)
	}
	return t.RoundTripper.RoundTrip(r)
}

// fetchToken asks for no more than to pull repository. The token's server is judged like any other.
func (t loginTransport) fetchToken(r *http.Request, challenge, repository string) (string, error) {
	fields := map[string]string{}
	for _, field := range challengeField.FindAllStringSubmatch(challenge, -1) {
		fields[strings.ToLower(field[1])] = field[2]
	}
	realm, err := url.Parse(fields["realm"])
	if err != nil || realm.Scheme != "https" {
		return "", errors.New("the registry names no token server with TLS")
	}
	query := realm.Query()
	query.Set("service", fields["service"])
	if repository != "" {
		query.Set("scope", "repository:"+repository+":pull")
	}
	realm.RawQuery = query.Encode()
	reply, err := t.send((&http.Request{Method: http.MethodGet, URL: realm, Header: http.Header{}}).WithContext(r.Context()), t.login)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	var granted struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if reply.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(reply.Body, maxTokenReply)).Decode(&granted) != nil {
		return "", fmt.Errorf("%s gave no token (status %d)", realm.Host, reply.StatusCode)
	}
	return "Bearer " + cmp.Or(granted.Token, granted.AccessToken), nil
}
