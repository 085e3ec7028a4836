package proxy_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/firewall"
	"bulkhead/proxy/tenant"
)

// plugins begins a script that has `docker build` use buildx, and `docker compose` too.
// conda-forge's buildx calls itself v0.0.0, which compose takes for too old.
const plugins = `if command -v docker-buildx >/dev/null; then
	mkdir -p $DOCKER_CONFIG/cli-plugins
	ln -sf $(command -v docker-compose) $DOCKER_CONFIG/cli-plugins/
	printf '%s\n' '#!/bin/sh' '[ "$1" = docker-cli-plugin-metadata ] || exec docker-buildx "$@"' \
		'docker-buildx "$@" | sed s/v0.0.0/v0.34.0/' >$DOCKER_CONFIG/cli-plugins/docker-buildx
	chmod +x $DOCKER_CONFIG/cli-plugins/docker-buildx
fi
`

// building returns a script that builds a Dockerfile, whose lines are separated by " ; ".
func building(dockerfile, flags string) string {
	return plugins + "cat >Dockerfile <<'END'\n" + strings.ReplaceAll(dockerfile, " ; ", "\n") + "\nEND\ndocker build --progress plain " + flags + " .\n"
}

// showing is building for a Dockerfile that makes /out, which the script prints.
func showing(dockerfile, flags string) string {
	return "exec 3>&1 >log 2>&1; trap '[ $? = 0 ] || cat log >&3' EXIT\n" +
		building(dockerfile+" ; FROM scratch ; COPY --from=0 /out /", "-o . "+flags) + "cat out >&3"
}

// refuses also wants the rule and a hint in the output, and the rule in the audit log.
func (e *endpoint) refuses(script, rule string) {
	e.t.Helper()
	before := len(e.audit.all())
	output, err := e.shell(script)
	if err == nil || !strings.Contains(output, "["+rule+"]") || !strings.Contains(output, "hint: ") {
		e.t.Errorf("%s\n got %v: %s\nwant a refusal by %s", strings.TrimPrefix(script, plugins), err, output, rule)
	}
	assert.True(e.t, slices.ContainsFunc(e.audit.all()[before:], func(r proxy.Record) bool {
		return !r.Decision.Allowed && slices.ContainsFunc(r.Decision.Violations, func(v policy.Violation) bool { return v.Rule == rule })
	}), "the audit log lacks %s", rule)
}

func isOld(e *endpoint) bool {
	return strings.HasPrefix(e.run("docker version -f '{{.Server.Version}}'"), "20.")
}

func TestLongBuildKitBuildsAsItDoesDirectly(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ledger, rules := tenant.NewLedger(), loadPolicy(t, "tenant", "")
	ann, bob := startProxy(t, root.socket, rules, asTenant("ann", ledger)), startProxy(t, root.socket, rules, asTenant("bob", ledger))
	script, err := os.ReadFile("testdata/buildkit.sh")
	require.NoError(t, err)
	registry := "R=" + startRegistry(t)

	const named = "\nlower\nupper"
	var want string
	if isOld(root) {
		want = root.run(plugins+string(script), registry, "WHO=root", "NO_CONTEXTS=1") + named
	} else {
		want = root.run(plugins+string(script), registry, "WHO=root")
	}
	require.Regexp(t, "(?s)^word\nsecret\nthe-key\n.*named contexts"+named+"$", want)
	assert.Equal(t, want, ann.run(plugins+string(script), registry, "WHO=ann"))

	for _, image := range []string{"stages-ann", "baked-ann", "ann-web", "piped-ann"} {
		root.prints(`docker inspect -f '{{index .Config.Labels "bulkhead.image-owner"}}' `+image, "ann")
		bob.expect("GET /images/"+image+"/json", "", 404)
	}
	for _, r := range ann.audit.all() {
		assert.True(t, r.Decision.Allowed, "a stock client met a refusal: %+v", r)
	}
	assert.Contains(t, fmt.Sprint(ann.audit.all()), "ImageBuild docker.io/library/stages-ann:latest")

	t.Run("Docker's own frontend is stood in for", func(t *testing.T) {
		const heredoc = "FROM busybox ; COPY --link <<EOF /in ; here ; EOF ; RUN --mount=type=tmpfs,dst=/t cp /in /out"
		ann.on(t).prints(showing("# syntax=docker/dockerfile:1 ; "+heredoc, ""), "here")
		ann.on(t).prints(showing(heredoc, "--build-arg BUILDKIT_SYNTAX=docker/dockerfile:1.7"), "here")
	})
	t.Run("errors and warnings keep their lines", func(t *testing.T) {
		for dockerfile, quoted := range map[string]string{
			"FROM busybox ; RUN exit 3": "2 | >>> RUN exit 3", "FROM busybox ; NONSENSE": "2 | >>> NONSENSE", "FROM busybox as a": "FromAsCasing",
		} {
			direct, directErr := root.on(t).shell(building(dockerfile, ""))
			proxied, err := ann.on(t).shell(building(dockerfile, ""))
			assert.Equal(t, directErr == nil, err == nil, proxied)
			if !isOld(root) || strings.Contains(direct, quoted) {
				assert.Contains(t, proxied, quoted)
			}
		}
	})
	t.Run("a Dockerfile that fills the memory fails alone", func(t *testing.T) {
		ann.on(t).fails(building("ARG A=0123456789"+strings.Repeat(" ; ARG A=$A$A$A$A$A$A$A$A", 12)+" ; FROM busybox", ""), "[limit]")
		ann.on(t).run(building("FROM busybox", ""))
	})
}

func TestLongBuildKitKeepsTenantsApart(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ledger, rules := tenant.NewLedger(), loadPolicy(t, "tenant", "")
	ann, bob := startProxy(t, root.socket, rules, asTenant("ann", ledger)), startProxy(t, root.socket, rules, asTenant("bob", ledger))
	ann.run(building("FROM busybox ; ENV TOKEN=hunter2 ; RUN echo hunter2 | tee /out", "-t private"))

	t.Run("images", func(t *testing.T) {
		for dockerfile, flags := range map[string]string{
			"FROM private": "",
			"FROM busybox ; COPY --from=private /out /":                  "",
			"FROM busybox ; RUN --mount=from=private,dst=/m cp /m/out /": "",
			"FROM other": "--build-context other=docker-image://private",
		} {
			ann.on(t).prints(showing(dockerfile, flags), "hunter2")
			bob.on(t).fails(showing(dockerfile, flags), "No such image")
		}
		bob.on(t).run(building("FROM busybox ; ONBUILD COPY --from=private /out /", "-t trap"))
		bob.on(t).fails(showing("FROM trap", ""), "No such image")
		assert.Contains(t, fmt.Sprint(bob.audit.all()), "foreign-object")
	})
	t.Run("tags and labels", func(t *testing.T) {
		bob.on(t).refuses(building("FROM busybox", "-t mine -t private"), "name-taken")
		for _, base := range []string{"busybox", "127.0.0.1:1/absent"} {
			bob.on(t).refuses(building("FROM "+base, "--platform linux/s390x"), "shared-image")
		}
		bob.on(t).refuses(building("FROM scratch", "-o type=image,name=busybox"), "shared-image")
		bob.on(t).refuses(building("FROM busybox", "-o type=image,name=mine,containerimage.config={}"), "build-feature")
		bob.on(t).run(building("FROM scratch ; LABEL bulkhead.image-owner=ann bulkhead.owner=ann", "-t mine"))
		root.on(t).prints(`docker inspect -f '{{json .Config.Labels}}' mine`, `{"bulkhead.image-owner":"bob","bulkhead.owner":""}`)
	})
	t.Run("cache mounts", func(t *testing.T) {
		const appending = "FROM busybox ; ARG WHO ; RUN --mount=type=cache,id=c,dst=/c echo $WHO >>/c/f && cp /c/f /out"
		ann.on(t).prints(showing(appending, "--build-arg WHO=ann"), "ann")
		bob.on(t).prints(showing(appending, "--build-arg WHO=bob"), "bob")
		bob.on(t).run(showing(appending, "--no-cache") + "; docker buildx prune -af; docker builder prune -af")
		assert.NotContains(t, bob.on(t).run(plugins+"docker buildx du --verbose"), "/c")
		assert.Contains(t, root.on(t).run(plugins+"docker buildx du --verbose"), "/c")
		ann.on(t).prints(showing(appending, "--build-arg WHO=again"), "ann\nagain")
	})
	t.Run("a step's cached result, which may hold a secret", func(t *testing.T) {
		with := func(secret string) string {
			return "echo " + secret + " >s; " + showing("FROM busybox ; RUN --mount=type=secret,id=s cp /run/secrets/s /out", "--secret id=s,src=s")
		}
		ann.on(t).prints(with("ann"), "ann")
		ann.on(t).prints(with("later"), "ann") // The cache does ignore the secret.
		bob.on(t).prints(with("bob"), "bob")
	})
	t.Run("the copy of a context that the daemon keeps", func(t *testing.T) {
		dir, config := t.TempDir(), t.TempDir()
		with := func(text string) string { // The daemon fetches no file whose size and time it knows.
			return "cd " + dir + "; DOCKER_CONFIG=" + config + "; echo " + text + " >f; touch -d @1 f; " + showing("FROM scratch ; COPY f /out", "")
		}
		ann.on(t).prints(with("ann"), "ann")
		ann.on(t).prints(with("new"), "ann")
		bob.on(t).prints(with("bob"), "bob")
	})
	t.Run("a cached COPY", func(t *testing.T) {
		copying := "echo same >f; " + building("FROM busybox ; COPY f /cached", "") + "\n"
		const cached = `COPY f /cached\n#\d+ CACHED`
		ann.on(t).run(copying)
		assert.Regexp(t, cached, ann.on(t).run(copying))
		assert.NotRegexp(t, cached, bob.on(t).run(copying))
	})
	t.Run("history", func(t *testing.T) {
		if isOld(root) {
			bob.on(t).fails(plugins+"docker buildx history ls", "ListenBuildHistory")
			return
		}
		const list = plugins + `docker buildx history ls --no-trunc --format '{{.Ref}}' | sed 's|.*/||'`
		anns := strings.Fields(ann.on(t).run(list))
		first := anns[len(anns)-1]
		assert.Contains(t, ann.on(t).run(plugins+"docker buildx history logs --progress plain "+first), "hunter2")
		assert.NotContains(t, bob.on(t).run(list), first)
		inDaemon := root.on(t).run(list + " | grep " + first)
		for _, id := range []string{first, inDaemon} {
			bob.on(t).fails(plugins+"docker buildx history logs "+id, "no record found")
		}
	})
	t.Run("the host", func(t *testing.T) {
		var fetched atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fetched.Add(1)
			fmt.Fprint(w, "FROM busybox")
		}))
		defer server.Close()
		bob, root := bob.on(t), root.on(t)
		for rule, scripts := range map[string][]string{
			"host-network": {building("FROM busybox ; RUN true", "--network host"), building("FROM busybox ; RUN --network=host true", "")},
			"privileged":   {building("FROM busybox ; RUN --security=insecure true", "")},
			"entitlement":  {building("FROM busybox", "--allow security.insecure")},
			"cgroup":       {building("FROM busybox ; RUN true", "--cgroup-parent /")},
			"frontend":     {building("# syntax=busybox ; FROM busybox", ""), building("FROM busybox", "--build-arg BUILDKIT_SYNTAX=busybox")},
			"remote-source": {
				building("FROM busybox ; ADD "+server.URL+"/f /", ""), building("FROM busybox ; ADD "+server.URL+"/f.git /", ""),
				plugins + "docker build " + server.URL + "/f",
			},
		} {
			for _, script := range scripts {
				bob.refuses(script, rule)
			}
		}
		assert.Zero(t, fetched.Load())
		allowed := building("FROM busybox ; ADD "+server.URL+"/f / ; RUN wget "+server.URL+" -O /g", "--network host")
		trusted := loadPolicy(t, "tenant", `waive contains rule if some rule in {"host-network", "remote-source"}`)
		cy := startProxy(t, root.socket, trusted, asTenant("cy", ledger))
		root.run(allowed)
		cy.run(allowed)
		assert.NotZero(t, fetched.Load())
		assert.Contains(t, fmt.Sprint(cy.audit.all()), "remote-source")
	})
	t.Run("a cache that would be imported", func(t *testing.T) {
		var asked atomic.Int32
		registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			http.NotFound(w, r)
		}))
		defer registry.Close()
		script := building("FROM busybox ; RUN echo cached", "--cache-from "+registry.Listener.Addr().String()+"/cache")
		assert.Contains(t, bob.on(t).run(script), "left out --cache-from")
		assert.Zero(t, asked.Load())
		trusted := startProxy(t, root.socket, loadPolicy(t, "tenant", `waive contains "build-cache"`), asTenant("cy", ledger))
		assert.NotContains(t, trusted.run(script), "left out")
		assert.NotZero(t, asked.Load())
	})
}

func TestLongBuildKitStepsShareTheDefaultBridge(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ledger, rules := tenant.NewLedger(), loadPolicy(t, "tenant", "")
	wall := &firewall.Firewall{Dial: dialer(root.socket), IsTenants: tenant.IsTenantsNetwork}
	unconfined := startProxy(t, root.socket, rules, asTenant("ann", ledger))
	confined := startProxy(t, root.socket, rules, asTenant("bob", ledger), func(c *proxy.Config) { c.Tenancy.Firewall = wall })

	// Three servers: on the host, in the operator's container, and in a namespace that stands for the outside.
	listener, err := net.Listen("tcp", root.run("ip -4 -o address show docker0 | grep -Po 'inet \\K[0-9.]+'")+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
	server.Start()
	defer server.Close()
	neighbour := root.run(`docker run -d --name neighbour busybox httpd -f >/dev/null; docker inspect -f '{{.NetworkSettings.Networks.bridge.IPAddress}}' neighbour`)
	defer root.run(`for name in outside port; do ip netns pids $name | xargs -r kill; ip link delete $name; ip netns delete $name; done`)
	root.run(`for name in outside port; do ip netns add $name; ip link add $name up type veth peer eth0 netns $name; ip -n $name link set eth0 up; done
		ip address add 192.0.2.1/24 dev outside; ip -n outside address add 192.0.2.2/24 dev eth0; ip netns exec outside busybox httpd &>/dev/null`)
	servers := listener.Addr().String() + " " + neighbour + " 192.0.2.2"
	probe := "for to in " + servers + "; do { timeout 3 wget http://$to/none 2>&1 | grep -c 404 || true; } >$to & done; wait; echo $(cat " + servers + ")"
	step := showing("FROM busybox ; RUN "+probe+" >/out", "--no-cache")

	// Like a step, this port belongs to no container. It claims the container's address, and prints whether the host believed it.
	claim := strings.ReplaceAll(`ip link set port master docker0; ip -n port address add IP/16 dev eth0
		ip neigh replace IP dev docker0 lladdr 02:00:00:00:00:01 nud stale; ip netns exec port busybox arping -U -c 2 -w 2 -I eth0 IP >/dev/null || true
		ip neigh show IP | grep -c "$(ip netns exec port cat /sys/class/net/eth0/address)" || true; ip -n port address flush dev eth0; ip neigh flush dev docker0`, "IP", neighbour)

	// With an address of its own, it stands for another tenant's step.
	other := neighbour[:strings.LastIndex(neighbour, ".")] + ".200"
	listen := "ip link set port master docker0; ip -n port address add " + other + "/16 dev eth0"
	toOther := showing("FROM busybox ; RUN timeout 3 wget http://"+other+"/none 2>&1 | grep -c 404 >/out || true", "--no-cache")
	root.run(listen + "; ip netns exec port busybox httpd &>/dev/null")

	unconfined.prints(toOther, "1")
	unconfined.prints(step, "1 1 1")
	root.prints(claim, "1")
	confined.prints(step, "0 0 1")
	root.run(listen)
	confined.prints(toOther, "0")
	root.prints(claim, "0")

	// The operator's containers reach all that they did, also under a proxy that has seen no step.
	root.prints("docker exec neighbour sh -c '"+probe+"'", "1 1 1")
	next := &firewall.Firewall{Dial: dialer(root.socket), IsTenants: tenant.IsTenantsNetwork}
	require.NoError(t, next.Install())
	ctx, cancel := context.WithCancel(t.Context())
	var keeping sync.WaitGroup
	keeping.Go(func() { next.Keep(ctx, slog.Default()) })
	defer keeping.Wait()
	defer cancel()
	root.run("docker run -d --name later busybox sleep 600")
	eventually(t, "a later container is exempt", func() bool { return root.run("docker exec later sh -c '"+probe+"'") == "1 1 1" })
}

func TestLongBuildKitAndClassicBuildsObeyImageRulesInARepo(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	registry := startRegistry(t)
	login := "echo hunter2 | docker login -u ann --password-stdin " + registry + " >/dev/null 2>&1\n"
	root.run(login + strings.ReplaceAll(`for name in good bad; do docker tag busybox R/$name; docker push R/$name; docker rmi R/$name; done
		printf 'FROM busybox\nONBUILD COPY --from=R/bad /bin/busybox /' | DOCKER_BUILDKIT=0 docker build -t trap -`, "R/", registry+"/"))
	const denial = `deny contains {"rule": "listed", "message": "not listed", "hint": "use good"} if { input.image.repository == "bad"; `
	good, bad := registry+"/good", registry+"/bad"
	classically := func(script string) string {
		return "export " + classic + "\n" + strings.Replace(script, "--progress plain", "", 1)
	}

	for name, condition := range map[string]string{"any use": "true", "pulls": `input.operation == "ImageCreate"`} {
		t.Run("a rule about "+name, func(t *testing.T) {
			fork := startProxy(t, root.socket, loadPolicy(t, "fork", denial+condition+"}"))
			for _, dockerfile := range []string{"ARG B ; FROM $B", "FROM busybox ; COPY --from=" + bad + " /bin/busybox /"} {
				fork.refuses(login+building(dockerfile, "--build-arg B="+bad), "listed")
				fork.refuses(login+classically(building(dockerfile, "--build-arg B="+bad)), "listed")
			}
			fork.refuses(login+building("FROM trap", ""), "listed")
			fork.refuses(login+classically(building("FROM trap", "")), "dockerfile")
			fork.refuses(login+building("FROM busybox", "--cache-from "+bad), "listed")
			fork.refuses(building("# syntax="+good+" ; FROM busybox", ""), "frontend")
			fork.expect("POST /build?version=2", "", 403, "[build-feature]")
			fork.expect("POST /build?remote=http://127.0.0.1:1/x", "", 403, "[build-feature]")
			root.on(t).expect("GET /images/"+bad+"/json", "", 404)

			// All that is not about images stays open.
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
			defer server.Close()
			open := building("FROM "+good+" ; ADD "+server.URL+"/f /f ; RUN wget "+server.URL+" -O /g", "--pull --network host -t open")
			for _, script := range []string{open, classically(open)} {
				fork.run(login + script)
				fork.prints("docker run --rm open cat /f /g; docker rmi open >/dev/null", "fetchedfetched")
			}
		})
	}
	t.Run("a rule about tags", func(t *testing.T) {
		fork := startProxy(t, root.socket, loadPolicy(t, "fork", `deny contains {"rule": "named", "message": "no", "hint": "rename it"} if {
			some tag in input.tags; tag.tag == "stable" }`))
		fork.refuses(building("FROM busybox", "-t app:stable"), "named")
		fork.run(building("FROM busybox", "-t app:next"))
	})
	t.Run("rules that read no image", func(t *testing.T) {
		root.on(t).run("docker rmi -f " + good + " " + bad)
		push := login + building("FROM busybox", "--push -t "+registry+"/pushed")
		for condition, script := range map[string]string{
			`input.operation == "ImagePush"`:                            push,
			`input.operation in {"ImageCreate", "ImageLoad"}`:           login + building("FROM "+bad, ""),
			`some exporter in input.build.exporters; exporter.push`:     push,
			`some cache in input.build.cache_exports; cache.type != ""`: building("FROM busybox", "--cache-to type=inline"),
		} {
			fork := startProxy(t, root.socket, loadPolicy(t, "fork", `deny contains {"rule": "never", "message": "no", "hint": "do without"} if { `+condition+" }"))
			fork.refuses(script, "never")
			fork.run(building("FROM busybox", "-t plain"))
			startProxy(t, root.socket, loadPolicy(t, "fork", "")).run(script)
		}
	})
	t.Run("without such a rule nothing is judged", func(t *testing.T) {
		for _, preset := range []string{"fork", "grand"} {
			repo := startProxy(t, root.socket, loadPolicy(t, preset, ""))
			repo.run(login + building("FROM "+bad, ""))
			assert.NotContains(t, fmt.Sprint(repo.audit.all()), "ImageBuild")
			repo.fails(classically(building("FROM busybox ; NONSENSE", "")), "unknown instruction: NONSENSE") // The daemon's words.
		}
	})
	t.Run("a new rule cuts a tunnel that is not judged", func(t *testing.T) {
		dir := t.TempDir()
		var current atomic.Pointer[policy.Policy]
		current.Store(loadPolicy(t, "fork", ""))
		fork := startProxy(t, root.socket, nil, func(c *proxy.Config) { c.Policy = current.Load })
		ended := make(chan error)
		go func() {
			_, err := fork.shell("exec 2>" + dir + "/log\n" + building("FROM busybox ; RUN echo running && sleep 600", ""))
			ended <- err
		}()
		eventually(t, "the step runs", func() bool {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			return strings.Contains(string(log), "running\n")
		})
		current.Store(loadPolicy(t, "fork", denial+"true}"))
		require.Error(t, <-ended)
		assert.Contains(t, fmt.Sprint(fork.audit.all()), "build-feature")
	})
}
