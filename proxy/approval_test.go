package proxy_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

var requestID = regexp.MustCompile(`request ([0-9a-f]{12})`)

func TestApprovalsInTheStandAloneProxy(t *testing.T) {
	rules := writeFile(t, filepath.Join(shortDir(t), "p.rego"), `package bulkhead.docker
allow := true
ask contains {"rule": "exec", "message": "ask first"} if input.operation == "ContainerExec"
ask contains "create" if input.operation == "ContainerCreate"
ask contains {"rule": "base", "message": input.image.reference} if { input.operation == "ImageBuild"; input.image.reference != "" }
deny contains {"rule": "no-volumes", "message": "no"} if input.operation == "VolumeCreate"
trial contains "no-volumes"`)
	require.NoError(t, errors.Join(os.Chmod(filepath.Dir(rules), 0o755), os.Chmod(rules, 0o644)))
	daemon := &endpoint{t: t, socket: testhost.Dockerd(t)}
	daemon.run("docker load -qi " + testhost.BusyboxTar(t) + "; docker run -d --name db --network none busybox sleep 1000")
	args := []string{"--upstream", daemon.socket, "--preset", "none", "--policy", rules}
	startCommand(t, nil, args...).says("docker exec db true", 1, "start the proxy with --approvals")

	c := startCommand(t, func(cmd *exec.Cmd) {
		require.NoError(t, errors.Join(os.Chown(daemon.socket, 3000, 0), os.Chown(cmd.Dir, 3000, 0), os.Chmod(cmd.Dir, 0o755)))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 3000, Gid: 3000}}
	}, append(args, "--approvals", "asks", "--audit-log", "log")...)
	approval := func(words string) string {
		return bulkhead(t) + " approval --proxy " + filepath.Join(c.Dir, "asks") + " " + words
	}
	refused := func(script string) (id string) {
		t.Helper()
		text, err := c.shell(script)
		require.Error(t, err, text)
		require.Regexp(t, requestID, text)
		return requestID.FindStringSubmatch(text)[1]
	}

	const session = "docker exec db sh -c 'echo open >&2; sleep 1000'"
	id := refused(session)
	c.says(approval("show "+id), 0, "ContainerExec db", `"echo open >&2; sleep 1000"`, "ask first [exec]")
	c.says("BULKHEAD_AGENT=1 "+approval("grant "+id), 4, "an agent cannot")
	c.says(as(5001)+approval("grant "+id), 5)
	c.run(approval("grant " + id))
	c.says(as(5001)+approval("wait --timeout 0s "+id), 0)
	refused("docker exec db true")
	c.run(session + " 2>out & until grep -q open out; do sleep 0.05; done; " + approval("revoke "+id) + "; wait")
	require.NotEqual(t, id, refused(session))
	require.Regexp(t, `"ExecStart".*"approvals":\[\{"id":"`+id+`","by":"`, readFile(t, filepath.Join(c.Dir, "log")))

	// A grant is for the image that had the name, and its revocation holds for what it has created.
	const create = "docker create --name made --network none busybox true"
	id = refused(create)
	c.run(approval("grant " + id))
	daemon.run("docker tag busybox original; docker commit db busybox")
	refused(create)
	daemon.run("docker tag original busybox")
	c.run(create + "; " + approval("revoke "+id))
	for range 2 {
		c.fails("docker start made", "[approval-ended]")
	}

	const build = "echo FROM busybox | DOCKER_BUILDKIT=0 docker build -q -"
	c.run(approval("grant " + refused(build)))
	c.run(build)
	refused(build)

	c.expect("POST /volumes/create", `{}`, http.StatusCreated)
	require.Contains(t, readFile(t, filepath.Join(c.Dir, "log")), `"would-deny","rules":["no-volumes"]`)
}

func TestTouches(t *testing.T) {
	daemon := &endpoint{t: t, socket: testhost.Dockerd(t)}
	daemon.run("docker load -qi " + testhost.BusyboxTar(t) + `
		docker run -d --name db --network none --ipc shareable -v data:/data busybox sleep 1000
		docker create --name sidecar --network none --pid container:db busybox true
		docker create --name backup --network none -v data:/from -v dumps:/to busybox true
		docker create --name web --network none busybox true
		docker volume create unused`)
	e := startProxy(t, daemon.socket, loadPolicy(t, "none", `deny contains concat(" ", sort([o.name | some o in input.touches]))`))
	create := func(host string) string { return `{"Image":"busybox","HostConfig":{` + host + `}}` }
	for _, c := range [][3]string{
		{"POST /containers/web/exec", `{"Cmd":["true"]}`, "web"},
		{"POST /containers/db/exec", `{"Cmd":["true"]}`, "backup data db"},
		{"GET /containers/db/archive?path=/data", "", "backup data db"},
		{"POST /containers/sidecar/start", "", "backup data db sidecar"},
		{"POST /commit?container=db", "{}", "backup data db"},
		{"DELETE /volumes/data", "", "backup data db"},
		{"POST /containers/create", create(`"VolumesFrom":["backup:ro"]`), "backup data db dumps"},
		{"POST /containers/create", create(`"Binds":["data:/d","new:/n"]`), "backup data db"},
		{"POST /containers/create", create(`"Mounts":[{"Type":"volume","Source":"dumps","Target":"/d"}]`), "backup dumps"},
		{"POST /containers/create", create(`"NetworkMode":"container:web","IpcMode":"container:db"`), "backup data db web"},
		{"POST /containers/create", create(`"Links":["web:w"]`), "web"},
		{"POST /networks/none/disconnect", `{"Container":"web"}`, "web"},
		{"POST /build?networkmode=container:web", "", "web"},
		{"POST /volumes/prune", "", "unused"},
		{"POST /containers/prune", "", "backup data db dumps sidecar web"},
	} {
		e.expect(c[0], c[1], http.StatusForbidden, "- "+c[2]+" [custom]")
	}

	// The daemon gets the id that was judged, and a name that means nothing yet is refused.
	reads := startProxy(t, daemon.socket, loadPolicy(t, "none", "allow if count(input.touches) >= 0"))
	reads.expect("POST /containers/create", create(`"NetworkMode":"container:later"`), http.StatusNotFound)
	reads.prints("docker inspect -f '{{index .HostConfig.VolumesFrom 0}}' $(docker create --volumes-from db:ro busybox true)",
		daemon.run("docker inspect -f '{{.Id}}:ro' db"))
}

func TestEvalInRepos(t *testing.T) {
	e := &endpoint{t: t, socket: filepath.Join(t.TempDir(), "no-daemon")}
	examples, err := filepath.Abs("../examples/policies")
	require.NoError(t, err)
	eval := bulkhead(t) + " policy eval "
	database := eval + "--policy " + examples + "/database --label com.docker.compose.service=db "
	e.says(database+"--repo shop -- docker exec db psql", 4, "needs approval ContainerExec db", "[database]")
	e.says(database+"--repo shop -- docker run --volumes-from db busybox", 4, "needs approval ContainerCreate")
	e.says(database+"--repo shop:try -- docker exec db psql", 0, "allowed ContainerExec db")
	e.says(eval+"-- docker exec --privileged db sh", 4, "[privileged]")
	e.says(eval+"--policy "+examples+"/freeze --at 2030-12-24T18:00:00Z -- docker rm db", 4, "[freeze]")
	e.says(eval+"--policy "+examples+"/freeze --at 2031-12-24T18:00:00Z -- docker rm db", 0)
	e.says(eval+"--at tomorrow -- docker rm db", 2, "give a time")

	const night = `deny contains {"rule": "night", "message": "no"} if time.clock(input.time_ns)[0] < 6`
	control := eval + "--policy " + writeTemp(t, "p.rego", "package bulkhead.repo\n"+night+"\ntrial contains \"night\"") + " --at 2030-01-01T"
	e.says(control+"12:00:00Z -- bulkhead repo delete shop", 0, "allowed repo.delete shop")
	e.says(control+"03:00:00Z -- bulkhead repo delete shop", 0, "would-deny repo.delete shop", "on trial: no [night]")
	e.says(eval+"--group bulkhead -- bulkhead repo delete shop", 4, "[grand-needs-admin]")
	e.says(eval+"--agent -- bulkhead term connect -r shop -c ls", 4, "needs approval term.connect shop")
	e.says(eval+"--agent -- bulkhead egress allow shop:try example.com", 4, "[egress-needs-person]")
	e.says(eval+"-- bulkhead repo delete", 2, "name the repo")
	e.says(eval+"-- bulkhead daemon", 2, "not one control operation")

	egress := eval + "--repo shop:try --policy " + writeTemp(t, "p.rego", "package bulkhead.egress\n"+night+`
ask contains "refund" if [input.repo.parent, input.method, input.path] == ["shop", "POST", "/refunds"]`) + " --at 2030-01-01T"
	e.says(egress+"12:00:00Z --egress example.com:443", 0, "allowed connect example.com:443")
	e.says(egress+"03:00:00Z --egress example.com:443", 4, "denied resolve", "[night]")
	e.says(egress+"12:00:00Z --egress 'POST https://example.com/refunds' --credential PAY", 4, "needs approval request")
	e.says(egress+"12:00:00Z --egress 'POST https://example.com/refunds'", 0)
	e.says(eval+"--allow-egress @registries --egress example.com:443", 4, "[not-allowed]")
	e.says(eval+"--egress example.com", 2, "neither HOST:PORT")
}
