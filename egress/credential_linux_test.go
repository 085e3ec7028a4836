package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	value     = "sk/live+7f3a9c41d2e8b605"
	reference = "KEY.ref"
)

var key = []Credential{{Key: "KEY", Reference: reference, Hosts: []Rule{{Host: "api.example.com"}}, Value: []byte(value)}}

func newRigWithKey(t *testing.T, rego string) *rig {
	r := newRig(t, "api.example.com", rego)
	defer r.lock()()
	r.credentials = key
	return r
}

func TestAStreamIsScrubbedAsItComes(t *testing.T) {
	r := newRigWithKey(t, "")
	next := make(chan struct{})
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		got := request.Header.Get("X-Api-Key")
		w.Header().Set("X-Echo", got)
		fmt.Fprintf(w, "%s %t\n%s", request.Proto, got == value, got[:9])
		_ = http.NewResponseController(w).Flush()
		<-next
		fmt.Fprint(w, got[9:], " end")
		w.Header().Set(http.TrailerPrefix+"X-Last", got)
	})
	reply := r.do(http.MethodGet, "https://api.example.com/", nil, "X-Api-Key", reference)
	defer reply.Body.Close()
	body := bufio.NewReader(reply.Body)
	first, _ := body.ReadString('\n')
	close(next)
	rest, err := io.ReadAll(body)
	require.NoError(t, err)
	got := fmt.Sprintln(reply.Proto, first, string(rest), reply.Header.Get("X-Echo"), reply.Trailer.Get("X-Last"))
	if want := "HTTP/2.0 HTTP/2.0 true\n KEY.ref end KEY.ref KEY.ref\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEncodedEchoes(t *testing.T) {
	r := newRigWithKey(t, "")
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			fmt.Fprint(packer, value)
			packer.Close()
		case "/br":
			w.Header().Set("Content-Encoding", "br")
			fmt.Fprint(w, "opaque")
		case "/escaped":
			fmt.Fprint(w, url.QueryEscape(value), " ", strings.ReplaceAll(value, "/", `\/`))
		case "/base64":
			fmt.Fprint(w, base64.StdEncoding.EncodeToString([]byte("x"+value)))
		default:
			http.ServeContent(w, request, "", r.fork.Authority.certificate.NotBefore, strings.NewReader(value))
		}
	})
	for path, want := range map[string]string{"/gzip": reference, "/br": "cannot look", "/escaped": reference + " " + reference, "/base64": reference, "/range": reference} {
		if _, text := r.fetch(http.MethodGet, "https://api.example.com"+path, nil, "Range", "bytes=0-5"); !strings.Contains(text, want) {
			t.Errorf("%s gave %q", path, text)
		}
	}
}

func TestAServerThatIsNotVerifiedGetsNothing(t *testing.T) {
	r := newRigWithKey(t, "")
	r.serveHTTPS(r.fork.Authority, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	if status, text := r.fetch(http.MethodGet, "https://api.example.com/", nil, "Authorization", reference); status != http.StatusBadGateway || !strings.Contains(text, "unknown authority") {
		t.Errorf("got %d %s", status, text)
	}
}

func TestPolicySeesWhatTheServerGets(t *testing.T) {
	r := newRigWithKey(t, `
deny contains "no deleting" if input.body.action == "delete"
waive contains "unread-body" if input.path == "/upload"`)
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		n, _ := io.Copy(io.Discard, request.Body)
		fmt.Fprint(w, "got ", n, request.Header["X-Http-Method-Override"])
	})
	large := `{"action": "read", "more": "` + strings.Repeat("x", maxBody) + `"}`
	for _, c := range []struct{ path, kind, body, want string }{
		{"/", "application/json", `{"action": "read"}`, "got 18 []"},
		{"/", "application/json", `{"action": "\u0064elete"}`, "no deleting"},
		{"/", "application/json", `{"action": "delete", "action": "read"}`, "unread-body"},
		{"/", "application/json", `{"a": [{"action": "read", "ACTION": "delete"}]}`, "unread-body"},
		{"/", "application/json", `{} {"action": "delete"}`, "unread-body"},
		{"/", "application/json; charset=utf-16", `{}`, "unread-body"},
		{"/", "text/plain", `{"action": "delete"}`, "unread-body"},
		{"/", "application/json", large, "unread-body"},
		{"/upload", "application/json", large, fmt.Sprint("got ", len(large))},
		{"/upload/../admin", "application/json", `{}`, "ambiguous-request"},
		{"/upload/%2e%2e/admin", "application/json", `{}`, "ambiguous-request"},
		{"/?_method=DELETE", "application/json", `{}`, "ambiguous-request"},
	} {
		_, text := r.fetch(http.MethodPost, "https://api.example.com"+c.path, io.MultiReader(strings.NewReader(c.body)),
			"Authorization", reference, "Content-Type", c.kind, "X-HTTP-Method-Override", "DELETE")
		if !strings.Contains(text, c.want) {
			t.Errorf("%s %s %.60s gave %q, want %q", c.path, c.kind, c.body, text, c.want)
		}
	}
}

func TestALoginIsLentForPullsOnly(t *testing.T) {
	r := newRig(t, "@registries", "")
	login := base64.StdEncoding.EncodeToString([]byte("operator:password"))
	require.NoError(t, os.WriteFile(r.host.LoginFile, fmt.Appendf(nil, `{"auths": {"https://registry.example.com/v1/": {"auth": %q}}}`, login), 0o600))
	var challenge atomic.Value
	challenge.Store("Basic")
	r.serveHTTPS(r.servers, func(w http.ResponseWriter, request *http.Request) {
		if request.Host != "registry.example.com" {
			t.Errorf("%s was asked", request.Host)
		}
		if request.Header.Get("Authorization") != "Basic "+login || challenge.Load() != "Basic" {
			w.Header().Set("Www-Authenticate", challenge.Load().(string))
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for request, want := range map[string]int{
		"GET /v2/team/app/manifests/latest": 200, "HEAD /v2/team/app/blobs/sha256:00": 200, "GET /v2/_catalog": 401, "GET /token": 401, "POST /token": 401,
		"PUT /v2/team/app/manifests/latest": 403, "DELETE /v2/team/app/manifests/latest": 403, "POST /v2/team/app/blobs/uploads/token": 403,
	} {
		method, path, _ := strings.Cut(request, " ")
		if status, _ := r.fetch(method, "https://registry.example.com"+path, nil); status != want {
			t.Errorf("%s: %d, want %d", request, status, want)
		}
	}
	challenge.Store(`Bearer realm="https://elsewhere.example.com/token"`)
	if status, _ := r.fetch(http.MethodGet, "https://registry.example.com/v2/", nil); status != http.StatusForbidden {
		t.Errorf("a token server that is not allowed: %d", status)
	}
}

// However a reply is cut into pieces, it comes out the same.
func FuzzScrub(f *testing.F) {
	for size := range uint8(30) {
		f.Add([]byte("sk/"+value+value[:9]+"\n "), []byte("sk"), size)
	}
	f.Fuzz(func(t *testing.T, before, after []byte, size uint8) {
		secrets := newSecrets(key)
		reply := bytes.Join([][]byte{before, after}, []byte(value))
		var got, clean, held []byte
		for rest := reply; len(rest) > 0; got = append(got, clean...) {
			n := min(len(rest), int(size)+1)
			clean, held = secrets.scrub(append(bytes.Clone(held), rest[:n]...), true)
			rest = rest[n:]
		}
		last, _ := secrets.scrub(held, false)
		if got = append(got, last...); string(got) != secrets.hide(string(reply)) || bytes.Contains(got, []byte(value)) {
			t.Errorf("%q became %q", reply, got)
		}
	})
}
