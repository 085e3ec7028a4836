// Package testhost runs tests and demos on a private host: new mount, pid,
// network and cgroup namespaces, an empty /run and a clean environment.
// Whatever runs there ends with it, and has no link to the machine's network.
package testhost

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/reap"
)

const (
	initName  = "private-host-init"
	insideVar = "BULKHEAD_TEST_PRIVATE_HOST"
)

// Any program that imports this package can serve as a private host's init.
func init() {
	if os.Args[0] == initName {
		runtime.LockOSThread() // The cgroup namespace belongs to this thread.
		exit(serveAsInit(os.Args[1], os.Args[2:]))
	}
}

func exit(code int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "private host:", err)
		code = 1
	}
	os.Exit(code)
}

// Inside reports whether this process runs on a private host.
func Inside() bool { return os.Getenv(insideVar) != "" }

// Main runs a package's tests on a private host, and exits.
func Main(m *testing.M) {
	if Inside() {
		os.Exit(m.Run())
	}
	Exec(os.Args...)
}

// Exec runs a command on a private host, and exits with its code.
func Exec(argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := Run(cmd)
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		exit(exited.ExitCode(), nil)
	}
	exit(0, err)
}

// Run is cmd.Run on a private host of its own. cmd.Env is added to the clean
// environment.
func Run(cmd *exec.Cmd) (retErr error) {
	if os.Geteuid() != 0 {
		return errors.New("making namespaces needs root: use `make test`, or sudo")
	}
	own, err := cgroup.Branch()
	if err != nil {
		return err
	}
	name := "bulkhead-test-" + strings.ToLower(rand.Text()[:8])
	group := own.Child(name)
	defer func() { retErr = errors.Join(retErr, group.Thaw(), group.Remove()) }()
	if err := group.Create(); err != nil {
		return err
	}

	cmd.Args = append([]string{initName, name, cmd.Path}, cmd.Args[1:]...)
	cmd.Path = "/proc/self/exe"
	cmd.Env = slices.Concat(cleanEnviron(), cmd.Env, []string{insideVar + "=1"})
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
		Pdeathsig:  unix.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer forwardSignals(cmd.Process)()
	return cmd.Wait()
}

func cleanEnviron() []string {
	kept := []string{"PATH=", "HOME=", "TERM=", "TMPDIR=", "LANG=", "CI=", "GO", "CGO_", "BULKHEAD_TEST_", "RAPID_"}
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc(kept, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

func forwardSignals(to *os.Process) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	go func() {
		for sig := range signals {
			_ = to.Signal(sig) // It may have ended.
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

func serveAsInit(groupName string, argv []string) (int, error) {
	if err := populate(groupName); err != nil {
		return 0, err
	}
	child, err := os.StartProcess(argv[0], argv, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return 0, err
	}
	forwardSignals(child)
	return reap.Until(child.Pid)
}

func populate(groupName string) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", flags, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	own, err := cgroup.Branch()
	if err != nil {
		return err
	}
	if err := own.Child(groupName).Add(0); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	err = errors.Join(
		unix.Unmount("/sys", unix.MNT_DETACH),
		unix.Mount("sysfs", "/sys", "sysfs", flags, ""),
		cgroup.Mount("/", own.Hierarchies()),
		unix.Mount("tmpfs", "/run", "tmpfs", flags, "mode=755"),
	)
	if err != nil {
		return fmt.Errorf("mount /sys and /run: %w", err)
	}
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
}
