package inside

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/execlog"
	"bulkhead/isolate/holder"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/seccomp"
)

// serveAsSandbox builds its filter first, while the daemon is still moving it to its cgroup.
func serveAsSandbox() (int, error) {
	loadFilter, err := seccomp.ForSandbox()
	var held *holder.Holder
	code, err := serveAsInit(func(sandbox plan.Sandbox, control *os.File) (*os.Process, error) {
		if err != nil {
			return nil, fmt.Errorf("build the system call filter: %w", err)
		}
		if err := confine(sandbox, loadFilter); err != nil {
			return nil, err
		}
		if sandbox.Session == nil {
			go endWithDaemon(control)
		} else if held, err = startHolder(*sandbox.Session); err != nil {
			return nil, fmt.Errorf("hold the session: %w", err)
		}
		return startCommand(sandbox)
	})
	if err == nil && held != nil {
		linger(held, code)
	}
	return code, err
}

func confine(sandbox plan.Sandbox, loadFilter func() error) error {
	return inOrder(
		step{"enter the sandbox", func() error { return enterRoot(sandbox.Hostname, nil) }},
		step{"make a link", func() error { return makeLinks(sandbox.Links) }},
		step{"drop capabilities", emptyBoundingSet},
		step{"set the group", func() error { return syscall.Setgid(plan.SandboxID) }},
		step{"set the user", func() error { return syscall.Setuid(plan.SandboxID) }},
		step{"filter system calls", loadFilter},
		step{"record programs", func() error { return attachRecorder(sandbox.RecorderFD) }},
		step{"enter " + plan.WorkingDir, func() error { return os.Chdir(plan.WorkingDir) }},
	)
}

func attachRecorder(socket int) error {
	if socket == 0 {
		return nil
	}
	return execlog.Attach(socket)
}

func endWithDaemon(control *os.File) {
	_, _ = io.Copy(io.Discard, control)
	os.Exit(128 + int(unix.SIGHUP))
}

func startCommand(sandbox plan.Sandbox) (*os.Process, error) {
	offerCompose()
	cmd := exec.Command(sandbox.Argv[0], sandbox.Argv[1:]...)
	cmd.Env = plan.WithTrust(sandbox.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: sandbox.Terminal}
	err := cmd.Start()
	return cmd.Process, err
}

func makeLinks(links map[string]string) error {
	for path, target := range links {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(target, path); err != nil {
			return err
		}
	}
	return nil
}

func emptyBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) { // Past the last one that this kernel knows.
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// offerCompose links the compose shim into the home folder. The user may have changed or broken that folder, so a
// failure here must not keep the sandbox from starting.
func offerCompose() {
	plugins := filepath.Join(plan.Home, ".docker", "cli-plugins")
	_ = os.MkdirAll(plugins, 0o755)
	_ = os.Symlink(plan.ComposeShim, filepath.Join(plugins, "docker-compose"))
}
