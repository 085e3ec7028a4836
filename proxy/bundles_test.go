package proxy_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

// controlPlane serves a folder, and keeps what is posted to it.
type controlPlane struct {
	*httptest.Server
	mu     sync.Mutex
	posted map[string]string
}

func startControlPlane(t *testing.T, dir string) *controlPlane {
	p := &controlPlane{posted: map[string]string{}}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.ServeFile(w, r, filepath.Join(dir, "served.tar.gz"))
			return
		}
		var body io.Reader = r.Body
		if r.Header.Get("Content-Encoding") == "gzip" {
			unpacked, err := gzip.NewReader(body)
			if err != nil {
				return
			}
			body = unpacked
		}
		text, _ := io.ReadAll(body)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.posted[strings.Trim(r.URL.Path, "/")] += string(text)
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *controlPlane) await(t *testing.T, path, text string) (all string) {
	t.Helper()
	eventually(t, path+" has "+text, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		all = p.posted[path]
		return strings.Contains(all, text)
	})
	return all
}

func TestLongSignedBundles(t *testing.T) {
	root, dir := &endpoint{t: t, socket: testhost.Dockerd(t)}, t.TempDir()
	plane := startControlPlane(t, dir)
	root.run("cd " + dir + "; mkdir src; for key in good other; do openssl ecparam -name prime256v1 -genkey -noout -out $key.pem; done")
	publish := func(revision, key, rules, more string) {
		writeFile(t, filepath.Join(dir, "src/p.rego"), "package bulkhead.docker\nallow := true\n"+rules)
		writeFile(t, filepath.Join(dir, "src/more.rego"), "package system.log\n"+more)
		if key != "" {
			key = " --signing-alg ES256 --signing-key " + key + ".pem"
		}
		root.run("cd " + dir + "; " + testhost.Tool(t, "opa") + " build -b src -r " + revision + key + " -o new.tar.gz; mv new.tar.gz served.tar.gz")
	}
	text := fmt.Sprintf(`
services: {plane: {url: %q}}
keys: {fleet: {algorithm: ES256, key: %q}}
persistence_directory: %s/kept
bundles: {main: {persist: true, signing: {keyid: fleet}, polling: {min_delay_seconds: 1, max_delay_seconds: 1}}}
decision_logs: {service: plane, reporting: {min_delay_seconds: 1, max_delay_seconds: 1}}
status: {service: plane}
`, plane.URL, root.run("openssl ec -pubout -in "+dir+"/good.pem 2>/dev/null"), dir)
	config := writeFile(t, filepath.Join(dir, "opa.yaml"), text)
	refusesToStart(t, "must be signed", "--opa-config", writeFile(t, filepath.Join(dir, "lax.yaml"), strings.Replace(text, "keyid: fleet", "", 1)))
	publish("unsigned", "", "", "")
	refusesToStart(t, "no bundle to start with", "--opa-config", config)

	writeFile(t, filepath.Join(dir, "src/data.json"), `{"closed": "SystemInfo"}`)
	publish("first", "good", `deny contains concat(" ", input.body.Env) if input.operation == "ContainerCreate"`, "")
	args := []string{"--upstream", root.socket, "--preset", "none", "--opa-config", config}
	c := startCommand(t, nil, args...)
	c.expect("GET /info", "", 200)
	c.expect("POST /containers/create", `{"Image":"busybox","Env":["KEY=hunter2"]}`, 403, "hunter2")
	c.call("POST /auth", `{"username":"hunter2","password":"hunter2","serveraddress":"127.0.0.1:1"}`)
	c.call("POST /build?buildargs="+`{"KEY":"hunter2"}`, "")
	c.expect("GET /volumes", "", 200)
	logged := plane.await(t, "logs", "VolumeList")
	for _, want := range []string{"ContainerCreate", "SystemAuth", "ImageBuild", `"rules":["custom"]`, `"revision":"first"`} {
		if !strings.Contains(logged, want) || strings.Contains(logged, "hunter2") {
			t.Fatalf("want %s and no secret in %s", want, logged)
		}
	}
	publish("second", "good", `deny contains "closed" if input.operation == data.closed`, "")
	plane.await(t, "status", `"active_revision":"second"`)
	c.expect("GET /info", "", 403)

	publish("forged", "other", "", "")
	plane.await(t, "status", "invalid ECDSA signature")
	publish("clock", "good", "", "drop if time.now_ns() > 0")
	plane.await(t, "status", "undefined function time.now_ns")
	root.run("cd " + dir + `; echo '{"data":[{"op":"upsert","path":"/closed","value":""}]}' >patch.json; echo '{"revision":"delta"}' >.manifest
		tar czf new.tar.gz .manifest patch.json; mv new.tar.gz served.tar.gz`)
	if status := plane.await(t, "status", "delta bundles do not support"); strings.Contains(status, `"active_revision":"clock"`) {
		t.Errorf("a refused bundle was reported as active: %s", status)
	}
	plane.Close()
	c.logs("connection refused")
	c.expect("GET /info", "", 403, "closed")
	require.NoError(t, c.Process.Signal(syscall.SIGKILL))

	c = startCommand(t, nil, args...)
	c.expect("GET /info", "", 403, "closed")
	c.expect("GET /volumes", "", 200)
	require.NoError(t, c.Process.Signal(syscall.SIGTERM))
	require.NoError(t, c.Wait())
	root.run("rm -r " + dir + "/kept")
	refusesToStart(t, "no bundle to start with", "--opa-config", config)
}
