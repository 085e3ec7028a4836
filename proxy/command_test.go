package proxy_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
)

// buildStatic builds a program once, into a folder of its own that ends with the private host.
func buildStatic(t *testing.T, pkg string) string {
	t.Helper()
	program := filepath.Join("/run/built", path.Base(pkg), path.Base(pkg))
	if _, err := os.Stat(program); err != nil {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", program, pkg)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	return program
}

func bulkhead(t *testing.T) string { return buildStatic(t, "../cmd/bulkhead") }

// command is a running `bulkhead proxy`, and its first listener.
type command struct {
	*endpoint
	*exec.Cmd
}

func startCommand(t *testing.T, prepare func(*exec.Cmd), args ...string) *command {
	t.Helper()
	dir := shortDir(t)
	c := &command{endpoint: &endpoint{t: t, socket: filepath.Join(dir, "proxy.sock")}}
	c.Cmd = exec.Command(bulkhead(t), append([]string{"proxy", "--listen", "unix://" + c.socket}, args...)...)
	c.Dir = dir
	if prepare != nil {
		prepare(c.Cmd)
	}
	c.launch()
	return c
}

func (c *command) launch() {
	c.t.Helper()
	cmd := c.Cmd
	log, err := os.Create(filepath.Join(c.t.TempDir(), "log"))
	require.NoError(c.t, err)
	defer log.Close()
	cmd.Stderr = log
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	eventually(c.t, "the proxy listens", func() bool {
		text, _ := os.ReadFile(log.Name())
		if strings.Contains(string(text), "error: ") {
			c.t.Fatalf("%s", text)
		}
		return strings.Contains(string(text), "listening")
	})
}

// as runs the rest of a command line as a user.
func as(uid int) string { return fmt.Sprintf("setpriv --reuid %d --regid 4000 --clear-groups ", uid) }

func TestCommandWithoutRoot(t *testing.T) {
	daemon := testhost.Dockerd(t)
	require.NoError(t, os.Chown(daemon, 3000, 0))
	viewer := "tcp://127.0.0.1:2375"
	c := startCommand(t, func(cmd *exec.Cmd) {
		require.NoError(t, os.Chown(cmd.Dir, 3000, 0))
		require.NoError(t, os.Chmod(cmd.Dir, 0o755))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 3000, Gid: 3000, Groups: []uint32{4000}}}
	}, "--upstream", daemon, "--socket-group", "4000", "--audit-log", "audit.log", "--listen", viewer+"?preset=read-only")
	curl := "curl -sS --unix-socket " + c.socket + " "

	c.prints("stat -c '%a %g' "+c.socket, "660 4000")
	c.run(as(1001) + curl + `-d '{"Name":"of-1001"}' http://d/volumes/create`)
	c.prints(as(1001)+curl+"http://d/volumes | grep -c of-1001; "+as(1002)+curl+"http://d/volumes/of-1001", "1\n"+`{"message":"get of-1001: no such volume"}`)
	c.prints("docker -H "+viewer+" volume ls -q", "of-1001")
	c.fails("docker -H "+viewer+" volume rm of-1001", "[read-only]")
	c.prints(`grep -o '"tenant":"[^"]*"' `+c.Dir+"/audit.log", `"tenant":"uid-1001"`+"\n"+`"tenant":"uid-1002"`)

	// A container picks its own uid, and is its tenant all the same.
	c.run(`docker volume create of-root; docker run -d --name holder -u 1001 -v /var/run/docker.sock:/s --stop-timeout 0 busybox sleep 600`)
	inside := func() {
		own := c.run(`docker inspect -f '{{(index .Mounts 0).Source}}' holder`)
		c.prints("docker exec holder stat -c %F /s; docker -H unix://"+own+" volume ls -q", "socket\nof-root")
		c.fails(as(1001)+"curl -sS --unix-socket "+own+" http://d/volumes", "connect")
	}
	inside()

	_, events := c.dial().stream("GET /events", "", "")
	c.dial().stream("POST /containers/holder/attach?stream=1&stdout=1", upgrade, "")
	signalled := time.Now()
	require.NoError(t, c.Process.Signal(syscall.SIGTERM))
	require.NoError(t, c.Wait())
	t.Logf("exit 0 after %s with two streams open", time.Since(signalled))
	if _, err := bufio.NewReader(events).ReadString(0); err == nil {
		t.Error("the stream is still open")
	}
	c.Cmd = &exec.Cmd{Path: c.Path, Args: c.Args, Dir: c.Dir, SysProcAttr: c.SysProcAttr}
	c.launch()
	c.run("docker restart holder")
	inside()
}

func TestCommandOverTLSAndFromSystemd(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	keys := shortDir(t)
	root.run(`cd ` + keys + `; new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem "${@:2}"; }
		new ca; new stranger; new server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
		new ann -CA ca.pem -CAkey ca.key; new bob -CA ca.pem -CAkey ca.key`)
	activated, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(keys, "activated.sock")})
	require.NoError(t, err)
	defer activated.Close()
	file, err := activated.File()
	require.NoError(t, err)
	defer file.Close()
	startCommand(t, func(cmd *exec.Cmd) {
		cmd.ExtraFiles, cmd.Path = []*os.File{file}, "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=team exec "$0" "$@"`}, cmd.Args...)
	}, "--upstream", root.socket, "--listen", "fd://team?tenant=ann", "--listen", "tcp://:2376",
		"--tls-cert", keys+"/server.pem", "--tls-key", keys+"/server.key", "--tls-client-ca", keys+"/ca.pem")
	docker := func(name string) string {
		return fmt.Sprintf("docker -H tcp://127.0.0.1:2376 --tlsverify --tlscacert %[1]s/ca.pem --tlscert %[1]s/%[2]s.pem --tlskey %[1]s/%[2]s.key ", keys, name)
	}
	root.prints("echo piped | "+docker("ann")+"run -i --name of-ann busybox cat; "+docker("bob")+"ps -aq", "piped")
	root.prints("docker -H unix://"+activated.Addr().String()+" ps -a --format '{{.Names}}'", "of-ann")
	root.fails(docker("stranger")+"ps", "certificate")
	root.fails("docker -H tcp://127.0.0.1:2376 ps", "")
	root.fails(docker("ann")+"create -v /var/run/docker.sock:/s busybox", "socket-dir")
}

func TestCommandRefusesToStart(t *testing.T) {
	dir := shortDir(t)
	e := &endpoint{t: t, socket: dir + "/daemon.sock"}
	require.NoError(t, os.Mkdir(dir+"/open", 0o755))
	require.NoError(t, os.Chmod(dir+"/open", 0o777))
	require.NoError(t, os.WriteFile(dir+"/typo.rego", []byte("package bulkhead.docker\ndeny contains \"x\" if input.body.HostConfig.Privilegd"), 0o600))
	listen := "--listen " + dir + "/proxy.sock "
	for args, want := range map[string]string{
		"":                                          "nothing to listen on",
		"--listen 2375":                             "is not an address",
		"--listen tcp://0.0.0.0:2375":               "--insecure-tcp",
		"--listen tcp://:2376 --tls-cert a":         "TLS needs all of",
		"--listen fd://":                            "systemd passed no such socket",
		"--listen " + e.socket:                      "the daemon's own address",
		"--listen " + dir + "/typo.rego":            "already in use",
		"--listen " + dir + "/s?tenat=a":            "tenat",
		listen + "--tenant 'a b'":                   "tenant name",
		listen + "--preset frok":                    "unknown preset",
		listen + "--preset fork":                    "relies on a repo's cell",
		listen + "--policy absent.rego":             "absent.rego",
		listen + "--policy " + dir + "/typo.rego":   "typo.rego:2",
		listen + "--audit-log /absent/log":          "audit log",
		listen + "--allow-bind " + dir + "/open":    "nosymfollow",
		listen + "--allow-bind " + dir + "/open:ro": "swap in a symbolic link",
		listen + "--allow-bind " + dir + ":ro":      "would expose",
	} {
		e.fails("timeout 30 "+bulkhead(t)+" proxy --upstream "+e.socket+" "+args, want)
	}
	e.prints("ls "+dir, "open\ntypo.rego")
	startCommand(t, nil, "--upstream", e.socket, "--listen", "tcp://0.0.0.0:2375", "--insecure-tcp").expect("GET /_ping", "", 502)
}

func TestAllowedBindsDoNotLeadOut(t *testing.T) {
	dir := shortDir(t)
	host := &endpoint{t: t}
	host.run(`cd ` + dir + `; mkdir work config outside; echo canary >outside/file; echo setting >config/file; ln -s ../outside config/link
		mount --bind work work && mount -o remount,bind,nosymfollow,nosuid,nodev work`)
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir+"/work", 0)) })
	c := startCommand(t, nil, "--upstream", testhost.Dockerd(t), "--allow-bind", dir+"/work", "--allow-bind", dir+"/config:ro")
	in := "cd " + dir + "; "

	c.prints(in+`docker run --rm -v $PWD/config/file:/c:ro -v $PWD/work/new/sub:/w busybox cp /c /w/file; cat work/new/sub/file`, "setting")
	c.fails(in+`docker run --rm -v $PWD/config:/c busybox true`, "read-only")
	c.fails(in+`docker run --rm -v $PWD/outside:/c:ro busybox true`, "[bind]")
	c.fails(in+`docker run --rm -v $PWD/config/link/file:/c:ro busybox true`, "symbolic link")

	c.prints(in+`docker volume create -o type=none -o o=bind -o device=$PWD/work/new/sub backed >/dev/null
		docker run --name bound -v $PWD/work/new/sub:/w busybox cat /w/file; docker run --name backed -v backed:/w busybox cat /w/file
		docker run --rm -v $PWD/work:/w busybox sh -c "rm -r /w/new/sub; ln -s $PWD/outside /w/new/sub"`, "setting\nsetting")
	for _, name := range []string{"bound", "backed"} {
		for _, script := range []string{"docker start -a " + name, "docker cp " + name + ":/w/file -"} {
			if got, err := c.shell(script); err == nil || strings.Contains(got, "canary") {
				t.Errorf("%s after the swap: %v: %s", script, err, got)
			}
		}
	}
}

func TestImage(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	dockerfile, err := filepath.Abs("../packaging/proxy/Dockerfile")
	require.NoError(t, err)
	sockets := shortDir(t)
	root.run("docker build -t proxy -f "+dockerfile+" "+filepath.Dir(bulkhead(t))+`
		docker run -d --name proxy --read-only --cap-drop ALL --network none --health-interval 200ms \
			-v `+root.socket+`:/var/run/docker.sock -v `+sockets+`:/run/bulkhead proxy --preset read-only`, classic)
	eventually(t, "the container is healthy", func() bool {
		return root.run("docker inspect --type container -f '{{.State.Health.Status}}' proxy") == "healthy"
	})
	root.prints("docker -H unix://"+sockets+"/docker.sock ps --format '{{.Names}}'", "proxy")
	root.fails("docker exec proxy /bulkhead proxy health --listen /absent.sock", "no such file")
	root.prints("docker stop proxy; docker wait proxy", "proxy\n0")
}
