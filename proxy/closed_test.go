package proxy_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/proxy"
	"bulkhead/proxy/tenant"
)

// Every address here is a stand-in of this test's own, inside its private host.
func TestTenantsDoNotReachTheHost(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	service, err := net.Listen("tcp", ":61999") // It is among the ports that are open on a tenant's own gateway.
	require.NoError(t, err)
	defer service.Close()
	go http.Serve(service, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") })) //nolint:errcheck // It ends with the listener.
	outside := root.run(`docker run -d --network none busybox sh -c 'echo reached >/index.html; httpd -f -p 80 -h /'`)
	root.run(`docker network create --label bulkhead.owner=ann older >/dev/null
		beside() { docker run --rm --network container:` + outside + ` --cap-add NET_ADMIN busybox "$@"; }
		ip link add outside type veth peer eth0
		for net in 192.0.2 169.254.77; do ip address add $net.1/24 dev outside; done; ip link set outside up
		ip link set eth0 netns $(pgrep -nx httpd)
		beside sh -c 'ip address add 192.0.2.2/24 dev eth0; ip address add 169.254.77.2/24 dev eth0; ip link set eth0 up'`)
	const probe = `docker run --rm $OPTIONS busybox sh -c 'gateway=$(ip route | awk "/default/ {print \$3}")
		for to in gateway=$gateway:61999 host=192.0.2.1:61999 link-local=169.254.77.2:80 outside=192.0.2.2:80; do
			printf "GET / HTTP/1.0\r\n\r\n" | nc -w 3 $(echo ${to#*=} | tr : " ") 2>/dev/null | grep -q reached && echo ${to%=*} &
		done; wait' | sort | xargs`
	const everything = "gateway host link-local outside"

	open := startCommand(t, nil, "--upstream", root.socket, "--tenant", "bob", "--allow-host-access")
	ann := startCommand(t, nil, "--upstream", root.socket, "--tenant", "ann")
	root.prints("docker ps -aq --no-trunc; docker images -q | wc -l", outside+"\n1")
	root.prints("OPTIONS=; "+probe, everything)
	open.prints("OPTIONS=; "+probe, everything)

	ann.run("docker network create own")
	root.run("docker network create --label bulkhead.owner=ann handed")
	for _, network := range []string{"bridge", "own", "older", "handed"} {
		ann.prints("OPTIONS=--network="+network+"; "+probe, "outside")
	}
	ann.prints(`docker network inspect -f '{{.Options}}' own`, "map[]")
	ann.fails(`printf 'FROM busybox\nRUN nc -w 1 192.0.2.1 61999 </dev/null' | `+classic+` docker build -`, "timed out")

	// The host reaches a tenant's ports, and so do its own containers those of Testcontainers.
	ann.prints(`docker run -d --name web -l org.testcontainers=true -p 80 busybox sh -c 'echo page >/index.html; httpd -f -p 80 -h /' >/dev/null
		curl -sS --retry 20 --retry-all-errors --retry-delay 1 $(docker port web 80 | grep ^127) 2>/dev/null
		docker run --rm busybox sh -c "printf 'GET / HTTP/1.0\r\n\r\n' | nc -w 9 $(docker port web 80 | grep -v ^127 | tr : ' ') | tail -1"`, "page\npage")
}

func TestTenantPresetNeedsItsFirewall(t *testing.T) {
	socket := filepath.Join(shortDir(t), "daemon.sock")
	mockDaemon(t, socket, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"SecurityOptions":["name=rootless"]}`) })
	refusesToStart(t, "add --allow-host-access", "--upstream", socket)
	startCommand(t, nil, "--upstream", socket, "--allow-host-access").expect("GET /_ping", "", 200)
	startCommand(t, nil, "--upstream", socket, "--preset", "read-only").expect("GET /_ping", "", 200)
}

func TestTenantsAreClosedByDefault(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	rules, ledger := loadPolicy(t, "tenant", ""), tenant.NewLedger()
	ann := startProxy(t, root.socket, rules, asTenant("ann", ledger), func(c *proxy.Config) { c.Tenancy.TagPrefixes = []string{"ghcr.io/acme"} })
	bob := startProxy(t, root.socket, rules, asTenant("bob", ledger))

	t.Run("private images", func(t *testing.T) {
		root, ann, bob := root.on(t), ann.on(t), bob.on(t)
		anonymous := "export " + classic + " R=" + startRegistry(t) + "\n"
		login := anonymous + "echo hunter2 | docker login -u ann --password-stdin $R >/dev/null 2>&1\n"
		root.run(login + `for name in private base late replaced; do printf "FROM busybox\nENV N=$name" | docker build -t $R/$name -; done; docker tag busybox $R/copy
			for name in private base late replaced copy; do docker push $R/$name; docker rmi $R/$name; done`)
		ann.run(login + `docker pull $R/private; docker pull $R/private; docker pull $R/copy; echo FROM $R/base | docker build -`)
		ann.prints(anonymous+`docker run --rm $R/private sh -c 'echo $N'; docker images --format '{{.Repository}}' $R/private
			docker inspect -f '{{.RepoTags}}' $R/private; docker images | grep -c invalid || true`,
			"private\n127.0.0.1:5000/private\n[127.0.0.1:5000/private:latest]\n0")

		id, digest, _ := strings.Cut(root.run(anonymous+`docker inspect -f '{{.Id}} {{index .RepoDigests 0}}' $R/private`), " ")
		restarted := startProxy(t, root.socket, rules, asTenant("bob", tenant.NewLedger()))
		for _, e := range []*endpoint{bob, restarted} {
			if got := e.run(anonymous + `docker images -a; docker images $R/private; docker system df -v`); strings.Contains(got, "/private") || strings.Contains(got, "/base") {
				t.Errorf("bob sees:\n%s", got)
			}
			for _, name := range []string{"$R/private", "$R/base", digest} {
				e.fails(anonymous+"docker run --rm "+name+" true", "Unable to find image")
			}
			e.fails("docker run --rm "+id+" true", "No such image")
			e.fails(anonymous+"echo FROM $R/private | docker build -", "private")
			e.run("docker run --rm busybox true") // Its copy in a private repository does not hide it.
		}

		// Docker downloads no image that it has, so a name in another registry proves nothing.
		other := strings.Replace(login, "127.0.0.1", "localhost", 1)
		root.run("docker tag " + id + " registry.example/open")
		bob.run(other + `docker pull $R/private`)
		for _, name := range []string{"registry.example/open", "localhost:5000/private", id} {
			bob.fails("docker image inspect "+name, "o such")
		}
		root.run(anonymous + `docker tag $R/private shared-on-purpose`)
		bob.run("docker image inspect shared-on-purpose")
		root.run("docker rmi shared-on-purpose")

		// A proxy that dies as its pull ends sets no marker, and the next one does.
		faulty := filepath.Join(shortDir(t), "faulty.sock")
		toDaemon := &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "docker"}) },
			Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer(root.socket)(ctx) }},
		}
		mockDaemon(t, faulty, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/tag") || r.Method == http.MethodDelete {
				panic(http.ErrAbortHandler)
			}
			toDaemon.ServeHTTP(w, r)
		})
		startProxy(t, faulty, rules, asTenant("ann", tenant.NewLedger())).run(login + `docker pull $R/late || true`)
		root.run(login + `printf 'FROM busybox
ENV N=open' | docker build -t registry.example/shared -
			docker tag registry.example/shared $R/shared; docker push $R/shared; docker rmi $R/shared`)
		startProxy(t, faulty, rules, asTenant("ann", tenant.NewLedger())).run(login + `docker pull $R/shared || true`)
		root.prints(anonymous+`docker inspect -f '{{.RepoTags}}' $R/late`, "[127.0.0.1:5000/late:latest]")
		next := tenant.NewLedger()
		startProxy(t, root.socket, rules, asTenant("bob", next)).fails(anonymous+`docker inspect $R/late`, "o such")
		startProxy(t, root.socket, rules, asTenant("ann", next)).run(anonymous + `docker inspect $R/late`)
		bob.run("docker inspect registry.example/shared")
		root.prints("docker volume ls -q | grep -c pull || true", "0")

		ann.run(login + `echo FROM busybox | docker build -t $R/replaced -; docker pull $R/replaced`)
		bob.fails(anonymous+`docker inspect $R/replaced`, "o such")
		ann.prints(anonymous+`docker run --rm $R/replaced sh -c 'echo $N'`, "replaced")

		bob.run(login + `docker run --rm $R/private true`)
		bob.fails(anonymous+`docker inspect $R/base`, "o such")
		bob.run(login + `echo FROM $R/base | docker build -`)
	})

	t.Run("public names", func(t *testing.T) {
		ann := ann.on(t)
		ann.run("echo FROM busybox | docker build -t mine -; docker create --name source mine", classic)
		for _, script := range []string{
			"echo FROM busybox | " + classic + " docker build -t postgres:16 -", "docker tag mine docker.io/library/redis", "docker tag mine bitnami/redis",
			"docker commit source quay.io/prometheus/prometheus", "docker export source | docker import - ghcr.io/acme-not/app",
			"docker tag mine bulkhead.invalid/ann/x",
		} {
			ann.fails(script, "[public-name]")
		}
		ann.run("for name in shop-web localhost/postgres:16 ann/app registry.example/ann/app ghcr.io/acme/app; do docker tag mine $name; done")
	})

	t.Run("copies", func(t *testing.T) {
		ann := ann.on(t)
		ann.run(`docker run -d --name writer -v shared:/v busybox sleep 600; docker run -d --name bystander -v shared:/v:ro busybox sleep 600
			docker run -d --name joiner --pid container:writer busybox sleep 600
			docker create --name idle -v shared:/v busybox; docker create --name alone -v /v busybox`)
		const paused = `docker ps -f status=paused --format '{{.Names}}' | sort | xargs`
		for target, want := range map[string]string{"writer": "joiner writer", "idle": "joiner writer", "alone": ""} {
			before := len(ann.audit.all())
			upload := ann.dial()
			fmt.Fprint(upload, "PUT /v1.41/containers/"+target+"/archive?path=/v HTTP/1.1\r\n"+chunked+"\r\n")
			eventually(t, "the copy has begun", func() bool { return len(ann.audit.all()) > before && ann.run(paused) == want })
			upload.Close()
			eventually(t, "the containers run again", func() bool { return ann.run(paused) == "" })
		}
		ann.prints(`echo text >file; docker cp -q file idle:/v; docker cp writer:/v/file - | docker cp -q - alone:/v; docker cp alone:/v/file - | tar -xO; `+paused, "text")
		ann.run(`docker run -d --name checked --health-cmd true busybox sleep 600`)
		ann.fails(`docker cp checked:/etc/passwd -`, "[copy-race]")
		ann.run(`docker pause checked; docker cp checked:/etc/passwd file`)
		ann.prints(paused+"; docker unpause checked", "checked\nchecked")
	})

	t.Run("processes", func(t *testing.T) {
		startCommand(t, nil, "--upstream", root.socket, "--allow-host-access").prints(
			`docker inspect -f '{{.HostConfig.PidsLimit}}' $(docker create busybox) $(docker create --pids-limit 9 busybox)`, "4096\n9")
	})

	t.Run("read-only hides arguments and the output of health checks", func(t *testing.T) {
		root := root.on(t)
		root.run(`docker run -d --name cache -e P=hunter2 --health-cmd 'echo $P hunter2' --health-interval 100ms --entrypoint sh busybox \
			-c 'sleep 600' --requirepass hunter2 --url=redis://:hunter2@x -phunter2
			docker commit -c 'CMD ["hunter2"]' cache cached`)
		eventually(t, "it is healthy", func() bool { return root.run("docker inspect -f '{{.State.Health.Status}}' cache") == "healthy" })
		viewer := startProxy(t, root.socket, loadPolicy(t, "read-only", ""))
		for _, path := range []string{"/containers/cache/json", "/containers/json", "/system/df", "/images/cached/json", "/events?since=1&until=" + root.run("date +%s.%N")} {
			root.expect("GET "+path, "", 200, "hunter2")
			if got := viewer.expect("GET "+path, "", 200, "<redacted>"); strings.Contains(got, "hunter2") {
				t.Errorf("%s shows the password: %.2000s", path, got)
			}
		}
		viewer.prints(`docker inspect -f '{{.Path}} {{.Args}} {{.State.Health.Status}}' cache`,
			"sh [-c <redacted> --requirepass <redacted> --url=<redacted> -p<redacted>] healthy")
	})
}
