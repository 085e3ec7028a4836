package proxy_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
)

// says runs a script, which must exit with code and print every one of the texts.
func (e *endpoint) says(script string, code int, texts ...string) {
	e.t.Helper()
	got := e.run("set +e; " + script + "; echo exit=$?.")
	for _, text := range append(texts, fmt.Sprintf("exit=%d.", code)) {
		if !strings.Contains(got, text) {
			e.t.Errorf("%s\n got %s\nwant %q", script, got, text)
		}
	}
}

func writeTemp(t *testing.T, name, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), name), text)
}

func TestAuditModeAndReplay(t *testing.T) {
	rules := func(text string) string { return writeTemp(t, "p.rego", "package bulkhead.docker\n"+text) }
	inForce := rules(`deny contains {"rule": "old", "message": "no"} if input.body.Name == "old"
patch contains {"Labels": {"team": "blue"}} if input.operation == "VolumeCreate"`)
	daemon := testhost.Dockerd(t)
	c := startCommand(t, nil, "--upstream", daemon, "--policy", inForce, "--mode", "audit", "--record", "requests", "--audit-log", "log",
		"--listen", "unix://strict.sock?mode=enforce&record=")
	strict := &endpoint{t: t, socket: filepath.Join(c.Dir, "strict.sock")}
	requests := filepath.Join(c.Dir, "requests")

	strict.expect("POST /volumes/create", `{"Name":"old"}`, http.StatusForbidden, "[old]")
	c.expect("POST /volumes/create", `{"Name":"old"}`, http.StatusCreated)
	c.expect("POST /volumes/create", `{"Name":"new"}`, http.StatusCreated)
	c.expect("POST /volumes/create", `{"Name":1}`, http.StatusBadRequest)
	c.expect("POST /containers/create?name=web", `{"Image":"absent","Env":["A=hunter2"]}`, http.StatusNotFound)
	if log := readFile(t, filepath.Join(c.Dir, "log")); strings.Count(log, `"would-deny"`) != 1 {
		t.Errorf("the audit log must have one would-deny:\n%s", log)
	}
	c.says("cat "+requests, 0, "A=")
	c.says("grep hunter2 "+requests, 1)
	c.prints("stat -c %a "+requests, "600")

	replay := bulkhead(t) + " policy replay " + requests + " --policy "
	c.says(replay+inForce+" --fail-on-change", 0, "3 requests: 0 newly denied, 0 newly allowed, 0 unsure")
	needsTeam := `deny contains "no team" if { input.body.Name == "new"; not input.body.Labels.team }` + "\n"
	c.says(replay+rules(needsTeam)+" --fail-on-change", 1, "request 1: now allowed VolumeCreate old", "request 2: now denied VolumeCreate new")
	c.says(replay+rules(needsTeam+`patch contains {"Labels": {"team": "red"}}`), 0, "0 newly denied")
	c.says(replay+rules(`deny contains "no" if "A=hunter2" in input.body.Env`), 0, "reads input.body.Env", "1 unsure")
	c.says("head -1 "+requests+" | "+bulkhead(t)+" policy eval --request - --policy "+inForce, 4, "denied VolumeCreate old", "[old]")
	c.says(bulkhead(t)+" policy replay "+filepath.Join(c.Dir, "log"), 1, "request 1: it is not version 1")

	_, events := c.dial().stream("GET /events?filters="+`{"event":["destroy"]}`, "", "")
	writeFile(t, inForce, `package bulkhead.docker
deny contains {"rule": "no-events", "message": "no"} if input.operation == "SystemEvents"`)
	eventually(t, "the stream is judged anew", func() bool { return strings.Contains(readFile(t, filepath.Join(c.Dir, "log")), "no-events") })
	c.expect("DELETE /volumes/new", "", http.StatusNoContent)
	if _, err := events.Read(make([]byte, 1)); err != nil {
		t.Errorf("audit mode cut a stream: %v", err)
	}
}

func TestEval(t *testing.T) {
	e := &endpoint{t: t, socket: filepath.Join(t.TempDir(), "no-daemon")}
	eval := `mkdir $DOCKER_CONFIG/cli-plugins; ln -s ` + testhost.Tool(t, "docker-compose") + ` $DOCKER_CONFIG/cli-plugins/; ` + bulkhead(t) + " policy eval "
	e.says(eval+"-- docker run --rm busybox true", 0, "allowed ContainerCreate")
	e.says(eval+"-- docker run --privileged -v /srv:/srv busybox", 4, "[privileged]", "hint: drop --privileged", "/srv")
	e.says(eval+"--allow-bind /srv -- docker run -v /srv:/srv busybox", 0)
	e.says("script -qec '"+eval+"-- docker run -it busybox' /dev/null", 0, "allowed ContainerCreate")
	e.prints(eval+"-- docker run --network absent --name web busybox", "allowed ContainerCreate web")
	e.says(eval+"-- docker run --no-such-flag busybox", 1, "unknown flag")
	e.says(eval+"-- docker -H unix://"+e.socket+" run busybox", 1, "must begin with docker run")

	compose := writeTemp(t, "compose.yaml", `name: shop
services:
  db: {image: postgres, volumes: ["data:/data"], networks: [default, outer]}
  web: {build: ., depends_on: [db], ports: ["8080:80"], privileged: "${PRIVILEGED:-false}"}
  sidecar: {image: busybox, network_mode: "service:web"}
volumes: {data: {}}
networks: {outer: {external: true}}`)
	e.says(eval+"--compose "+compose, 0, "allowed NetworkCreate shop_default", "allowed VolumeCreate shop_data",
		"allowed ContainerCreate shop-db-1", "allowed ContainerCreate shop-sidecar-1", "build of the service web is not judged")
	e.says("export PRIVILEGED=true; "+eval+"--preset grand --compose "+compose, 4,
		"denied ContainerCreate shop-web-1", "allowed ContainerCreate shop-sidecar-1")
	e.says(eval+"--compose "+writeTemp(t, "compose.yaml", `{name: p, services: {db: {provider: {type: absent}}}}`), 1, "would run a program")
}
