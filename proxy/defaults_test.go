package proxy_test

import (
	"fmt"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
	"bulkhead/proxy/route"
	"bulkhead/proxy/tenant"
)

func TestClientsOwnHabits(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ann := startCommand(t, nil, "--upstream", root.socket, "--tenant", "ann").endpoint
	fork, viewer := startProxy(t, root.socket, loadPolicy(t, "fork", "")), startProxy(t, root.socket, loadPolicy(t, "read-only", ""))

	t.Run("every version that the daemon serves", func(t *testing.T) {
		for minor := route.Oldest; minor <= route.Newest+1; minor++ {
			request := fmt.Sprintf("GET /v1.%d/containers/json", minor)
			want, _ := root.on(t).call(request, "")
			for _, e := range []*endpoint{ann, fork, viewer} {
				e.on(t).expect(request, "", want)
			}
		}
	})
	t.Run("an old version confines no less", func(t *testing.T) {
		ann := ann.on(t)
		root.on(t).run("docker network create private")
		ann.expect("POST /v1.24/containers/create?name=old", `{"Image":"busybox","Volumes":{"/v":{}}}`, 201)
		ann.prints(`docker inspect -f '{{.HostConfig.CgroupnsMode}} {{.HostConfig.NetworkMode}}' old; docker volume ls -q | wc -l`, "private bridge\n1")
		ann.expect("POST /v1.24/containers/create", `{"Image":"busybox","Privileged":true}`, 403, "[privileged]")
		ann.expect("POST /v1.24/containers/old/start", `{"Privileged":true}`, 400, "takes no body")
		if got := ann.expect("GET /v1.24/networks", "", 200, "bridge"); strings.Contains(got, "private") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("recreating from inspect", func(t *testing.T) {
		for e, bind := range map[*endpoint]string{ann: "/var/run/docker.sock:/s", fork: "data:/data"} {
			for _, version := range []string{"v1.25", "v1.41"} {
				e.on(t).prints(`api() { curl -sS --fail-with-body --unix-socket ${DOCKER_HOST#unix://} "${@:2}" http://d/`+version+`/containers/$1; }
					docker run -d --name first -p 8080:80 -v `+bind+` -v /anonymous busybox sleep 600 >/dev/null
					api first/json | jq '.Config + {HostConfig, Cmd: ["wc", "-c", "/proc/timer_list"], NetworkingConfig: {EndpointsConfig: .NetworkSettings.Networks}}' >body
					docker rm -f first >/dev/null
					api create?name=again -H Content-Type:application/json -d @body | jq -r '.message // empty'
					docker start -a again; docker rm again`, "0 /proc/timer_list\nagain")
			}
		}
	})
	t.Run("what a client adds by itself is narrowed", func(t *testing.T) {
		const everywhere = `{"Image":"busybox","HostConfig":{"PortBindings":{"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8081"},{"HostIp":"::","HostPort":"8081"}]}}}`
		const bindings = `docker inspect -f '{{range index .HostConfig.PortBindings "80/tcp"}}{{.HostIp}} {{end}}' `
		ann.on(t).expect("POST /containers/create?name=ansible", everywhere, 201, "publishes ports on 127.0.0.1")
		root.on(t).prints(bindings+"ansible", "127.0.0.1")
		waived := startProxy(t, root.socket, loadPolicy(t, "tenant", `waive contains "publish-address"`), asTenant("bob", tenant.NewLedger()))
		waived.expect("POST /containers/create?name=waived", everywhere, 201, `"Warnings":[]`)
		root.on(t).prints(bindings+"waived", "0.0.0.0 ::")

		root.on(t).run("docker tag busybox mirror.example/testcontainers/ryuk:1")
		for _, e := range []*endpoint{ann, fork} {
			e.on(t).prints(`docker inspect -f '{{.HostConfig.Privileged}}' $(docker create --privileged mirror.example/testcontainers/ryuk:1)`,
				"WARNING: bulkhead runs Ryuk without privileges\nfalse")
			e.on(t).fails("docker create --privileged --pid host mirror.example/testcontainers/ryuk:1", "[host-namespace]")
		}
		ann.on(t).fails("docker create --network host busybox", "act: run it with --network bridge")
	})
}
