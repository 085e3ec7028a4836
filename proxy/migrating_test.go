package proxy_test

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/route"
)

const authzV0 = `package docker.authz

default allow = false

allow { not deny }

deny { input.Body.HostConfig.Privileged == true }
deny { input.Body.HostConfig.SecurityOpt[_] == "seccomp:unconfined" }
deny { input.Body.HostConfig.CapAdd != null }
deny { count(input.BindMounts) > 1 }
deny { bind := input.BindMounts[_]; not bind.ReadOnly }
deny { input.BindMounts[_].Resolved == "/etc" }
deny { input.Method == "DELETE"; input.Query.force[_] == "1" }
deny { input.Method == "POST"; data.users[input.Headers["Authz-User"]].readOnly }
deny { re_match("^/v[0-9.]+/info$", input.PathPlain); input.PathArr[2] == "info" }
deny { input.Headers["X-Registry-Auth"] }
deny { count(input) != 10 }
`

func TestOPADockerAuthzPolicies(t *testing.T) {
	daemon, dir := testhost.Dockerd(t), t.TempDir()
	load := func(preset, rules string) *endpoint {
		writeFile(t, filepath.Join(dir, "authz.rego"), rules)
		p, err := policy.Load(t.Context(), policy.Source{Package: policy.Docker, Preset: preset, Paths: []string{dir}})
		require.NoError(t, err)
		return startProxy(t, daemon, p)
	}
	writeFile(t, filepath.Join(dir, "data.json"), `{"users": {"bob": {"readOnly": true}}}`)
	e := load("none", authzV0)
	links := shortDir(t)
	e.run("ln -s /etc " + links + "/link; docker create --name plain busybox true; docker create -v " + links + ":/x:ro,z busybox true")
	curl := "curl -sS --unix-socket " + e.socket + " http://d/containers/create "
	e.prints(curl+`-H 'Authz-User: alice' -H 'X-Registry-Auth: e30=' -d '{"Image":"busybox","Cmd":["true"]}' | grep -c Id`, "1")
	for _, script := range []string{
		"docker create --privileged busybox true",
		"docker create --security-opt seccomp:unconfined busybox true",
		"docker create --cap-add SYS_ADMIN busybox true",
		"docker create -v " + links + ":/x busybox true",
		"docker create -v " + links + "/link:/x:ro busybox true",
		curl + `-d '{"Image":"busybox","hostconfig":{"privileged":true}}'; false`,
		curl + `-H 'Content-Type: application/json; charset=utf-8' -d '{"Image":"busybox","HostConfig":{"Privileged":true}}'; false`,
		curl + `-H 'Authz-User: bob' -d '{"Image":"busybox"}'; false`,
	} {
		e.fails(script, "[docker-authz]")
	}
	e.expect("GET /v1.41/info", "", 403)
	e.expect("DELETE /containers/plain?force=True", "", 403, "[docker-authz]")
	e.expect("DELETE /containers/plain", "", 204)

	e = load("none", "package docker.authz\nallow if input.Body.HostConfig.Privileged == false")
	e.run("docker create busybox true")
	e.expect("HEAD /_ping", "", 200)
	e.expect("GET /_ping", "", 403)

	e = load("read-only", "package docker.authz\nallow := true")
	e.expect("GET /info", "", 200)
	e.expect("POST /volumes/create", "{}", 403, "[read-only]")
}

// TestTecnativaPresetFollowsThePaths compares each route, under each variable, with the original's rule: the path's first part.
func TestTecnativaPresetFollowsThePaths(t *testing.T) {
	section := func(r *route.Route) string {
		return strings.ToUpper(strings.Trim(strings.Split(r.Pattern, "/")[1], "_"))
	}
	variables := map[string]string{
		"ALLOW_START": "start", "ALLOW_STOP": "stop", "ALLOW_RESTARTS": "stop|restart|kill", "ALLOW_PAUSE": "pause", "ALLOW_UNPAUSE": "unpause",
	}
	for _, r := range route.Table {
		variables[section(r)] = ""
	}
	for variable, verbs := range variables {
		shortcut := regexp.MustCompile(`^/containers/\{\}/(` + verbs + `)$`)
		for _, post := range []bool{false, true} {
			switches := map[string]any{"EVENTS": false, "PING": false, "VERSION": false, "POST": post}
			switches[variable] = true
			p, err := policy.Load(t.Context(), policy.Source{Package: policy.Docker, Preset: "tecnativa", Data: map[string]any{"tecnativa": switches}})
			require.NoError(t, err)
			for _, r := range route.Table {
				reads := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Transfer != route.WebSocket
				want := (post || reads) && (section(r) == variable || shortcut.MatchString(r.Pattern))
				got := p.Decide(t.Context(), proxy.Input{Operation: r.Operation, Resource: r.Resource, Changes: r.Changes, Name: "web"})
				if got.Allowed != want || !want && got.Violations[0].Rule != "tecnativa" {
					t.Errorf("%s %s with %s=1 and POST %v: %+v", r.Method, r.Pattern, variable, post, got)
				}
			}
		}
	}
}

func TestTecnativaImage(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	dockerfile, err := filepath.Abs("../packaging/tecnativa/Dockerfile")
	require.NoError(t, err)
	root.run("docker build -t socket-proxy -f "+dockerfile+" "+filepath.Dir(bulkhead(t))+`
		docker run -d --name proxy --read-only --cap-drop ALL --network host -v `+root.socket+`:/d.sock \
			-e SOCKET_PATH=/d.sock -e CONTAINERS=1 -e IMAGES=true -e EVENTS=0 -e DISABLE_IPV6=1 socket-proxy`, classic)
	eventually(t, "the proxy listens", func() bool { return strings.Contains(root.run("docker logs proxy 2>&1"), "listening") })
	const docker = "docker -H tcp://127.0.0.1:2375 "
	root.prints(docker+"version >/dev/null; "+docker+"ps --format '{{.Names}}'", "proxy")
	root.fails(docker+"images", "IMAGES=1")
	root.fails(docker+"events", "EVENTS=1")
	root.fails(docker+"stop proxy", "POST=1")
	root.prints(`docker logs proxy 2>&1 | grep -cE "container's files.*read-only|is off.*IMAGES|address=0.0.0.0:2375"; docker stop proxy`, "3\nproxy")
}
