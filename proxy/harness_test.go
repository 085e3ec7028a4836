package proxy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/policy"
	"bulkhead/proxy"
)

func TestMain(m *testing.M) { testhost.Main(m) }

const patience = time.Minute

// auditLog keeps records in memory, or fails with err.
type auditLog struct {
	mu      sync.Mutex
	records []proxy.Record
	err     error
}

func (a *auditLog) Record(r proxy.Record) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records = append(a.records, r)
	return a.err
}

func (a *auditLog) all() []proxy.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.records)
}

// endpoint is a Docker socket: a daemon's or a proxy's.
type endpoint struct {
	t      *testing.T
	socket string
	audit  *auditLog
	server *proxy.Server
}

// shortDir is a folder whose path fits into a socket's address.
func shortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "p")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func loadPolicy(t testing.TB, preset, rules string) *policy.Policy {
	t.Helper()
	source := policy.Source{Package: policy.Docker, Preset: preset}
	if rules != "" {
		source.Paths = []string{filepath.Join(t.TempDir(), "p.rego")}
		require.NoError(t, os.WriteFile(source.Paths[0], []byte("package bulkhead.docker\n"+rules), 0o600))
	}
	p, err := policy.Load(context.Background(), source)
	require.NoError(t, err)
	return p
}

func dialer(socket string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) }
}

func startProxy(t *testing.T, upstream string, p *policy.Policy, changes ...func(*proxy.Config)) *endpoint {
	t.Helper()
	e := &endpoint{t: t, socket: filepath.Join(shortDir(t), "proxy.sock"), audit: &auditLog{}}
	config := proxy.Config{
		Dial:     dialer(upstream),
		Policy:   func() *policy.Policy { return p },
		Identify: func(net.Conn) (proxy.Caller, error) { return proxy.Caller{UID: 1000, Via: "socket"}, nil },
		Audit:    e.audit,
	}
	for _, change := range changes {
		change(&config)
	}
	listener, err := net.Listen("unix", e.socket)
	require.NoError(t, err)
	e.server = proxy.New(config)
	served := make(chan error)
	go func() { served <- e.server.Serve(listener) }()
	t.Cleanup(func() {
		require.NoError(t, e.server.Close())
		require.NoError(t, <-served)
	})
	return e
}

// on returns the endpoint for use in a subtest.
func (e endpoint) on(t *testing.T) *endpoint { e.t = t; return &e }

// call sends "METHOD /path" on a new connection, at API 1.41 unless the path has a version or a "!" for none.
func (e *endpoint) call(request, body string) (int, string) {
	e.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	if !strings.HasPrefix(target, "/v1.") && !strings.HasPrefix(target, "!") {
		target = "/v1.41" + target
	}
	in, err := http.NewRequest(method, "http://docker"+strings.TrimPrefix(target, "!"), strings.NewReader(body))
	require.NoError(e.t, err)
	in.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer(e.socket)(ctx) }}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport, Timeout: patience}).Do(in)
	require.NoError(e.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(e.t, err)
	return response.StatusCode, string(text)
}

// expect fails unless the reply has the status and every one of the texts.
func (e *endpoint) expect(request, body string, status int, texts ...string) string {
	e.t.Helper()
	gotStatus, got := e.call(request, body)
	if gotStatus != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }) {
		e.t.Errorf("%.200s %.300s\n got %d %.600s\nwant %d %q", request, body, gotStatus, got, status, texts)
	}
	return got
}

// shell runs a script in an empty folder, with docker as the newest CLI and DOCKER_HOST set.
func (e *endpoint) shell(script string, env ...string) (string, error) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.t.Context(), 5*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.WaitDelay = e.t.TempDir(), time.Second
	cmd.Env = append(os.Environ(), "DOCKER_HOST=unix://"+e.socket, "DOCKER_CONFIG="+e.t.TempDir(),
		"PATH="+filepath.Dir(testhost.Tool(e.t, "docker"))+":"+os.Getenv("PATH"))
	cmd.Env = append(cmd.Env, env...)
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (e *endpoint) run(script string, env ...string) string {
	e.t.Helper()
	output, err := e.shell(script, env...)
	if err != nil {
		e.t.Fatalf("%s\n%v: %s", script, err, output)
	}
	return output
}

func (e *endpoint) prints(script, want string) {
	e.t.Helper()
	if got := e.run(script); got != want {
		e.t.Errorf("%s\n got %q\nwant %q", script, got, want)
	}
}

func (e *endpoint) fails(script, want string) {
	e.t.Helper()
	if got, err := e.shell(script); err == nil || !strings.Contains(got, want) {
		e.t.Errorf("%s\n got %v: %s\nwant a failure with %q", script, err, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}
