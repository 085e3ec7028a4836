package proxy_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
	"bulkhead/proxy"
)

func TestRepoPresetsOnRealDaemon(t *testing.T) {
	daemon := testhost.Dockerd(t)
	fork := startProxy(t, daemon, loadPolicy(t, "fork", ""))

	t.Run("buildkit", func(t *testing.T) {
		fork.on(t).prints(`printf 'FROM busybox\nCOPY f /f\nRUN echo built >>/f\n' >Dockerfile; echo copied >f
			DOCKER_BUILDKIT=1 /usr/bin/docker build -q -t old . >/dev/null
			docker-buildx build -q -t new . >/dev/null
			docker run --rm old cat /f; docker run --rm --network host new cat /f`, "copied\nbuilt\ncopied\nbuilt")
	})
	t.Run("save and load", func(t *testing.T) {
		fork.on(t).prints(`docker tag busybox saved; docker save saved >f; docker rmi saved >/dev/null; docker load -q <f`,
			"Loaded image: saved:latest")
	})
	t.Run("a refusal lists every rule", func(t *testing.T) {
		output, err := fork.on(t).shell(`docker run --privileged --pid host -v /etc:/x busybox true`)
		for _, want := range []string{"bulkhead denied ContainerCreate", "[privileged]", "[host-namespace]", "[bind]", "hint: drop --privileged"} {
			if err == nil || !strings.Contains(output, want) {
				t.Errorf("got %v: %s\nwant %q", err, output, want)
			}
		}
		fork.on(t).fails(`docker inspect nothing-of-this-name`, "nothing-of-this-name")
	})
	t.Run("hooks", func(t *testing.T) {
		granted := shortDir(t)
		started := make(chan string, 2)
		grand := startProxy(t, daemon, loadPolicy(t, "grand", ""), func(c *proxy.Config) {
			c.Repo = proxy.Repo{Name: "shop", Kind: "grand", Grants: []proxy.Grant{{Path: granted}}}
			c.ResolveBind = func(source string) (string, error) {
				if source == "/repo/bad" {
					return "", errors.New("it leads outside")
				}
				return strings.Replace(source, "/repo", granted, 1), nil
			}
			c.AfterStart = func(_ context.Context, id string) error {
				if started <- id; len(started) == 2 {
					return errors.New("no port is free")
				}
				return nil
			}
		})
		id := grand.run(`docker run -d --name hooked --stop-timeout 0 -v /repo/./a/:/x busybox sleep 600`)
		grand.prints(`docker inspect -f '{{(index .Mounts 0).Source}}' hooked`, granted+"/a")
		grand.expect("POST /containers/hooked/start", "", 304)
		grand.expect("POST /containers/hooked/restart", "", 500, "no port is free")
		if got := <-started; got != id {
			t.Errorf("AfterStart got %q, want %q", got, id)
		}
		grand.fails(`docker run -v /repo/bad:/x busybox true`, "it leads outside")
		grand.fails(`docker run -v /srv:/x busybox true`, "bulkhead repo grant --name shop --path /srv")
	})
	t.Run("read-only", func(t *testing.T) {
		fork.on(t).run(`docker run -d --name watched -e TOKEN=hunter2 busybox sleep 600
			printf 'FROM busybox\nENV TOKEN=hunter2\n' | DOCKER_BUILDKIT=0 docker build -t watched -`)
		viewer := startProxy(t, daemon, loadPolicy(t, "read-only", ""))
		for _, path := range []string{"/containers/watched/json", "/images/watched/json"} {
			fork.on(t).expect("GET "+path, "", 200, "TOKEN=hunter2")
			if got := viewer.expect("GET "+path, "", 200, "TOKEN=<redacted>"); strings.Contains(got, "hunter2") {
				t.Errorf("%s shows the value: %s", path, got)
			}
		}
		viewer.run(`docker ps; docker images; docker stats --no-stream watched; docker events --until 0s
			docker network ls; docker volume ls; docker info; docker system df -v`)
		for _, request := range []string{
			"GET /containers/watched/logs?stdout=1", "GET /containers/watched/export", "GET /containers/watched/archive?path=/",
			"GET /containers/watched/attach/ws", "GET /containers/watched/top", "GET /containers/watched/changes",
			"GET /images/watched/get", "GET /images/watched/history", "POST /containers/watched/attach", "POST /containers/watched/kill",
		} {
			viewer.expect(request, "", 403, "[read-only]")
		}
	})
}
