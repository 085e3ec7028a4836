package shell

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"bulkhead/internal/fault"
)

const connectLimit = time.Minute

// Connect reaches the Docker at a socket's path, or at ssh://[USER@]HOST[:PORT][/SOCKET], and checks that it answers.
func Connect(ctx context.Context, address string) (*client.Client, error) {
	if filepath.IsAbs(address) {
		address = "unix://" + address
	}
	dial, err := dialerFor(address)
	if err != nil {
		return nil, fault.Errorf(fault.Usage, "%v", err).Try("Change --from-docker")
	}
	complaints := make(chan error, 1)
	docker, err := client.New(client.WithHost(client.DefaultDockerHost), client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dial(ctx, complaints)
	}))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	if _, err = docker.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err == nil {
		return docker, nil
	}
	docker.Close()
	select {
	case err = <-complaints:
	case <-time.After(time.Second):
	}
	return nil, fault.Errorf(fault.Failed, "cannot reach Docker at %s: %v", address, err).
		Try("See whether root gets there without a prompt, on the host where Bulkhead runs", "sudo", "docker", "-H", address, "ps")
}

// A dialer offers the cause of a failure to complaints, since Docker's client would put its own words in its place.
type dialer func(ctx context.Context, complaints chan<- error) (net.Conn, error)

func complain(complaints chan<- error, err error) {
	if err != nil {
		select {
		case complaints <- err:
		default:
		}
	}
}

func dialerFor(address string) (dialer, error) {
	if socket := strings.TrimPrefix(address, "unix://"); filepath.IsAbs(socket) {
		return func(ctx context.Context, complaints chan<- error) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
			complain(complaints, err)
			return conn, err
		}, nil
	}
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ssh" || target.Hostname() == "" {
		return nil, errors.New("the source's Docker must be a socket's absolute path, or ssh://[USER@]HOST[:PORT]")
	}
	if _, hasPassword := target.User.Password(); hasPassword {
		return nil, errors.New("ssh takes no password in its address; log in with a key")
	}
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "-o", "ForwardAgent=no", "-o", "ServerAliveInterval=15"}
	if target.User != nil {
		args = append(args, "-l", target.User.Username())
	}
	if target.Port() != "" {
		args = append(args, "-p", target.Port())
	}
	command := "docker system dial-stdio"
	if len(target.Path) > 1 {
		command = "DOCKER_HOST=" + shellescape.Quote("unix://"+target.Path) + " " + command
	}
	args = append(args, "--", target.Hostname(), command)
	return func(_ context.Context, complaints chan<- error) (net.Conn, error) {
		conn, err := dialCommand(exec.Command("ssh", args...), complaints)
		complain(complaints, err)
		return conn, err
	}, nil
}

// dialCommand gives a command one end of a socket pair, so that each direction can end by itself.
func dialCommand(cmd *exec.Cmd, complaints chan<- error) (net.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "ssh"), os.NewFile(uintptr(pair[1]), "ssh")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	var stderr head
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, theirs, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		conn.Close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Its code is in the state.
		complain(complaints, stderr.outcome(cmd.ProcessState.ExitCode()))
	}()
	return commandConn{conn.(*net.UnixConn), cmd.Process}, nil
}

type commandConn struct {
	*net.UnixConn
	process *os.Process
}

// Close leaves the command a moment to say why it has failed.
func (c commandConn) Close() error {
	time.AfterFunc(200*time.Millisecond, func() { _ = c.process.Kill() }) // It has usually ended by then.
	return c.UnixConn.Close()
}
