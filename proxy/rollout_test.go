package proxy_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

func (c *command) logs(text string) {
	c.t.Helper()
	eventually(c.t, "the log says "+text, func() bool { return strings.Contains(readFile(c.t, c.Stderr.(*os.File).Name()), text) })
}

func (e *endpoint) comesTo(request string, status int) {
	e.t.Helper()
	eventually(e.t, request+" gets its new verdict", func() bool { got, _ := e.call(request, ""); return got == status })
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// refusesToStart runs a proxy that must exit at once.
func refusesToStart(t *testing.T, reason string, args ...string) {
	t.Helper()
	args = append([]string{"60", bulkhead(t), "proxy", "--upstream", "/absent.sock", "--listen", shortDir(t) + "/s"}, args...)
	if output, err := exec.Command("timeout", args...).CombinedOutput(); err == nil || !strings.Contains(string(output), reason) {
		t.Errorf("want a failure with %q, got %v: %s", reason, err, output)
	}
}

func TestReload(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	root.run("docker run -d --name db -l secret=yes --stop-timeout 0 busybox sleep 600")
	const open = "package bulkhead.docker\nallow := true\n"
	dir := t.TempDir()
	refusesToStart(t, "no .rego file", "--policy", dir)
	file := writeFile(t, filepath.Join(dir, "p.rego"), open)
	c := startCommand(t, nil, "--upstream", root.socket, "--preset", "none", "--policy", dir)
	_, events := c.dial().stream("GET /events?filters="+`{"type":["volume"]}`, "", "")
	_, logs := c.dial().stream("GET /containers/db/logs?follow=1&stdout=1", "", "")
	_, _ = c.dial().stream("POST /containers/db/attach?stream=1&stdout=1", upgrade, "")

	// The first policy never looked at the target, whose name now belongs to another.
	root.run("docker rename db old && docker create --name db busybox true")
	writeFile(t, file, open+`deny contains "secret" if input.target.labels.secret`)
	c.comesTo("GET /containers/old/json", 403)
	c.logs("denied operation=ContainerLogs")
	c.logs("denied operation=ContainerAttach")
	if _, err := io.ReadAll(logs); err == nil || os.IsTimeout(err) {
		t.Errorf("the logs were not cut: %v", err)
	}
	root.run("docker volume create later")
	if _, err := events.Read(make([]byte, 1)); err != nil {
		t.Errorf("a stream that is still allowed was cut: %v", err)
	}

	writeFile(t, file, open+"deny contains")
	c.logs("NOT in force")
	c.expect("GET /containers/old/json", "", 403)
	c.expect("GET /info", "", 200)
	writeFile(t, file, open)
	require.NoError(t, c.Process.Signal(syscall.SIGHUP))
	c.comesTo("GET /containers/old/json", 200)
}
