package testhost

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
)

// dockerdInit is process 1 beside dockerd. It hides every path at which dockerd
// would meet the machine's own Docker, and then reaps the shims.
const dockerdInit = `set -e
mount --make-rslave /
mount -t proc proc /proc
for dir in /run /opt /etc/docker; do
	if [ -d "$dir" ]; then mount -t tmpfs -o mode=755 tmpfs "$dir"; fi
done
"$@" &
wait $!`

// DockerdCommand runs program, a dockerd, with docker.sock and data in dir. Killing it ends its containers.
func DockerdCommand(program, dir string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", dockerdInit, "init", program,
		"--host=unix://"+filepath.Join(dir, "docker.sock"), "--data-root="+filepath.Join(dir, "data"),
		"--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent=/"+filepath.Base(dir))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	return cmd
}

var (
	runningDockerds atomic.Int32
	// sharedNetwork is set once a dockerd has run in the private host's own network.
	sharedNetwork atomic.Bool
)

// A dockerd that is killed leaves its bridges, whose subnets run out, and its tenants' firewall.
const forgetEarlierDockerd = `
for bridge in $(ip -brief link show type bridge | grep -oE '^(docker0|br-[0-9a-z]{12}) '); do ip link delete "$bridge"; done
nft flush ruleset`

// Dockerd starts a plain dockerd that holds BusyboxImage, and returns its socket.
// The daemon and its containers end with the test. It shares the private host's
// network, unless another one is running: two would flush each other's firewall rules.
// It has a /run of its own, so containers cannot bind paths under the private host's.
func Dockerd(t testing.TB) (socketPath string) {
	t.Helper()
	if !Inside() {
		t.Fatal("a dockerd runs only in a private host: call testhost.Main from TestMain")
	}
	dir, err := os.MkdirTemp("", "dockerd") // t.TempDir can be too long for a socket's address.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	socketPath = filepath.Join(dir, "docker.sock")
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()

	cmd := DockerdCommand(Tool(t, "dockerd"), dir)
	cmd.Stdout, cmd.Stderr = log, log
	if runningDockerds.Add(1) > 1 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET
	} else if sharedNetwork.Swap(true) {
		Shell(t, dir, forgetEarlierDockerd)
	}
	t.Cleanup(func() { runningDockerds.Add(-1) })
	require.NoError(t, cmd.Start())
	alive, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait()
		exited()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // The kernel then ends the whole pid namespace.
		<-alive.Done()
	})

	ctx, cancel := context.WithTimeout(alive, 5*time.Minute)
	defer cancel()
	if err := loadWhenReady(ctx, socketPath, BusyboxTar(t)); err != nil {
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("start dockerd: %v\n%s", err, output)
	}
	return socketPath
}

func loadWhenReady(ctx context.Context, socketPath, imageTar string) error {
	docker, err := client.New(client.WithHost("unix://" + socketPath))
	if err != nil {
		return err
	}
	defer docker.Close()
	for {
		_, err := docker.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	image, err := os.Open(imageTar)
	if err != nil {
		return err
	}
	defer image.Close()
	progress, err := docker.ImageLoad(ctx, image)
	if err != nil {
		return err
	}
	defer progress.Close()
	if _, err := io.Copy(io.Discard, progress); err != nil {
		return err
	}
	_, err = docker.ImageInspect(ctx, BusyboxImage)
	return err
}
