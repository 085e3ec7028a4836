// Package inside is the code that runs within a cell or a sandbox: their first
// processes, and the wrapper around runc.
package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/execlog"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/reap"
)

// Main runs the role that the program's name selects, and exits.
func Main() {
	var code int
	var err error
	switch filepath.Base(os.Args[0]) {
	case plan.RoleInit:
		code, err = serveAsInit(startCell)
	case plan.RoleSandbox:
		code, err = serveAsSandbox()
	case plan.RoleDockerd:
		err = execDockerd()
	case execlog.Role:
		err = execlog.Record()
	case roleForget:
		err = forgetEndpoints(os.Args[len(os.Args)-1])
	case plan.RoleRuntime:
		if err = dropBuilderRunc(); err == nil {
			err = execRuntime(os.Args[1:])
		}
	case plan.RoleBuilderRunc:
		if err = dropBuilderRunc(); err == nil {
			err = execBuilderRunc(os.Args[1:])
		}
	case domainnameHook:
		err = setDomainname(os.Args[len(os.Args)-1])
	default:
		err = errors.New("only the daemon starts this program: use `bulkhead`")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bulkhead-cell:", err)
		code = 1
	}
	os.Exit(code)
}

// serveAsInit takes the daemon's plan, starts the one child that it describes
// in a session of its own, passes signals on, and ends when that child does.
func serveAsInit[Plan any](start func(Plan, *os.File) (*os.Process, error)) (int, error) {
	if err := unix.CloseRange(plan.ControlFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return 0, fmt.Errorf("hide descriptors from children: %w", err)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)

	control := os.NewFile(plan.ControlFD, "control")
	var message Plan
	if err := json.NewDecoder(control).Decode(&message); err != nil {
		return 0, fmt.Errorf("read the daemon's plan: %w", err)
	}
	var reply plan.Reply
	child, err := start(message, control)
	if err != nil {
		reply.Error = err.Error()
	}
	if err := errors.Join(err, json.NewEncoder(control).Encode(reply)); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			_ = unix.Kill(-child.Pid, sig.(unix.Signal)) // It may have ended.
		}
	}()
	return reap.Until(child.Pid)
}

// enterRoot pivots into the tree that the daemon built, which is the working directory, and unmounts the host's root.
// populate runs in between, because the kernel mounts proc and sysfs only while the host's are still visible.
func enterRoot(hostname string, populate func() error) error {
	// The daemon's mounts arrive locked, and only an unlocked one can be the root.
	tree, err := unix.OpenTree(unix.AT_FDCWD, ".", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return fmt.Errorf("clone the new root: %w", err)
	}
	defer unix.Close(tree)
	return inOrder(
		step{"attach the new root", func() error { return unix.MoveMount(tree, "", unix.AT_FDCWD, ".", unix.MOVE_MOUNT_F_EMPTY_PATH) }},
		step{"enter the new root", func() error { return unix.Fchdir(tree) }},
		step{"mount /proc", func() error { return unix.Mount("proc", "proc", "proc", kernelFSFlags, "") }},
		step{"populate the new root", populate},
		step{"pivot_root", func() error { return unix.PivotRoot(".", ".") }},
		step{"detach the host's root", func() error { return unix.Unmount(".", unix.MNT_DETACH) }},
		step{"enter /", func() error { return unix.Chdir("/") }},
		step{"set the host name", func() error { return unix.Sethostname([]byte(hostname)) }},
	)
}

const kernelFSFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

type step struct {
	action string
	run    func() error
}

func inOrder(steps ...step) error {
	for _, s := range steps {
		if s.run == nil {
			continue
		}
		if err := s.run(); err != nil {
			return fmt.Errorf("%s: %w", s.action, err)
		}
	}
	return nil
}
