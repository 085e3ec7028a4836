package proxy_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

func TestTraefikDiscoversThroughReadOnly(t *testing.T) {
	daemon := &endpoint{t: t, socket: testhost.Dockerd(t)}
	viewer := startProxy(t, daemon.socket, loadPolicy(t, "read-only", ""))
	serve := func(name string) {
		daemon.run("docker run -d --name " + name + " -e PASSWORD=hunter2 --expose 80 -l 'traefik.http.routers." + name + ".rule=Host(`" + name + "`)' " +
			"busybox sh -c 'echo from " + name + " >/tmp/index.html; exec httpd -f -h /tmp'")
	}
	answers := func(name string) bool {
		page, _ := daemon.shell("curl -sm 5 -H 'Host: " + name + "' http://127.0.0.1:8480/")
		return page == "from "+name
	}
	serve("early")

	traefik := exec.Command(testhost.Tool(t, "traefik"), "--entrypoints.web.address=127.0.0.1:8480", "--global.checknewversion=false",
		"--providers.providersthrottleduration=100ms", "--providers.docker.endpoint=unix://"+viewer.socket)
	traefik.Stdout, traefik.Stderr = t.Output(), t.Output()
	require.NoError(t, traefik.Start())
	t.Cleanup(func() {
		_ = traefik.Process.Kill()
		_ = traefik.Wait()
	})
	eventually(t, "Traefik routes to a container from the list", func() bool { return answers("early") })
	serve("late")
	eventually(t, "Traefik routes to a container from an event", func() bool { return answers("late") })

	if refusals := viewer.audit.all(); len(refusals) > 0 {
		t.Errorf("Traefik was refused: %+v", refusals)
	}
	if inspected := viewer.expect("GET /containers/late/json", "", http.StatusOK, "PASSWORD="); strings.Contains(inspected, "hunter2") {
		t.Error("Traefik's socket shows an environment value")
	}
	viewer.expect("POST /containers/late/kill", "", http.StatusForbidden, "[read-only]")
}
