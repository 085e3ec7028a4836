// Proxy measures `bulkhead proxy`, with Rego and the audit log on, beside HAProxy. Both stand in
// front of one mock daemon, and every reply is checked.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"time"

	"bulkhead/bench/internal/measure"
)

var (
	rounds    = flag.Int("rounds", 7, "rounds of each work")
	roundTime = flag.Duration("time", 500*time.Millisecond, "how long a round of requests lasts")
	streamMiB = flag.Int("stream", 1024, "MiB in a stream")
	only      = flag.String("only", "", "measure only the work that this `REGEXP` matches")
	peer      = flag.String("peer", "", "compare with the proxy on this `SOCKET` instead, whose upstream must be SOCKET.daemon")
	asDaemon  = flag.String("daemon", "", "be the mock daemon, on this `SOCKET`")
)

//go:embed haproxy.cfg
var haproxyConfig []byte

// The sockets, in the scratch folder.
const (
	daemon, haproxy = "daemon.sock", "haproxy.sock"
	asTenant        = "tenant.sock"
	withManyRules   = "rules.sock"
	readOnly        = "read-only.sock"
	readOnlyTenant  = "read-only-tenant.sock"
	allowStreams    = "streams.sock"
	withOneRule     = "one-rule.sock"
)

func main() {
	// The client and the daemon share the machine with the proxies, and should take little of it.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	if flag.Parse(); *asDaemon != "" {
		log.Fatal(serveDaemon(*asDaemon))
	}
	measure.Main(run)
}

func run(dir string) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err = errors.Join(err, os.Chdir(dir)); err != nil {
		return err
	}
	err = errors.Join(
		os.WriteFile("haproxy.cfg", haproxyConfig, 0o600),
		os.WriteFile("many.rego", []byte(otherRules(500)), 0o600),
		os.WriteFile("streams.rego", []byte(streamRules), 0o600),
		os.WriteFile("one.rego", []byte(oneRule), 0o600),
		os.Setenv("LISTEN", filepath.Join(dir, haproxy)),
		os.Setenv("DAEMON", filepath.Join(dir, daemon)),
	)
	if err != nil {
		return err
	}
	for socket, argv := range map[string][]string{
		daemon:  {self, "-daemon", daemon, "-stream", fmt.Sprint(*streamMiB)},
		haproxy: {"haproxy", "-db", "-f", "haproxy.cfg"},
		allowStreams: {
			"bulkhead", "proxy", "--upstream", "unix://" + daemon, "--audit-log", "audit.log", "--allow-host-access", // The daemon is a mock.
			"--listen", "unix://" + asTenant + "?tenant=" + tenant,
			"--listen", "unix://" + withManyRules + "?policy=many.rego&tenant=" + tenant,
			"--listen", "unix://" + readOnly + "?preset=read-only",
			"--listen", "unix://" + readOnlyTenant + "?preset=read-only&tenant=" + tenant,
			"--listen", "unix://" + allowStreams + "?preset=read-only&policy=streams.rego",
			"--listen", "unix://" + withOneRule + "?preset=none&policy=one.rego",
		},
	} {
		stop, err := start(socket, argv)
		if err != nil {
			return err
		}
		defer stop()
	}
	if *peer == "" {
		return report(wanted)
	}
	if err := errors.Join(os.Chmod(daemon, 0o666), os.Symlink(filepath.Join(dir, daemon), *peer+".daemon")); err != nil {
		return err
	}
	defer os.Remove(*peer + ".daemon")
	log.Printf("waiting for a proxy on %s, with the upstream %[1]s.daemon", *peer)
	if err := awaitListener(*peer); err != nil {
		return err
	}
	return table("The peer", besidePeer(), wanted)
}

const oneRule = `package bulkhead.docker
allow := true
deny contains "no privileged containers" if input.body.HostConfig.Privileged`

const streamRules = `package bulkhead.docker
allow if input.operation in {"ContainerExport", "PutContainerArchive", "ContainerAttach"}`

// start returns once the program listens on socket. What it prints goes to a file.
func start(socket string, argv []string) (stop func(), _ error) {
	output, err := os.Create(socket + ".log")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	if err := awaitListener(socket); err != nil {
		stop()
		said, _ := os.ReadFile(output.Name())
		return nil, fmt.Errorf("%w: %s", err, said)
	}
	return stop, nil
}

func awaitListener(socket string) error {
	for range 600 {
		if conn, err := net.Dial("unix", socket); err == nil {
			return conn.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	return fmt.Errorf("nothing listens on %s", socket)
}
