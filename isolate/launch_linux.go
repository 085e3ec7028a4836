package isolate

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
)

// child is bulkhead-cell in its new namespaces. It waits for its plan, and
// ends if the daemon goes away first.
type child struct {
	*os.Process
	control *os.File
}

// launch clones bulkhead-cell out of the finished tree. files are its three
// standard streams, then any that follow plan.ControlFD.
func (t *tree) launch(role string, namespaces uintptr, files ...*os.File) (*child, error) {
	if t.err != nil {
		return nil, t.err
	}
	// A session keyring is inherited, and possessing one opens its keys.
	if _, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0); err != nil && !errors.Is(err, unix.ENOSYS) {
		return nil, fmt.Errorf("leave the daemon's keyring: %w", err)
	}
	unix.Umask(0o022)
	if err := t.ids.ownNextNamespace(); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()

	process, err := os.StartProcess("."+plan.Program, []string{role}, &os.ProcAttr{
		Env:   []string{"PATH=" + plan.ProgramDir + ":" + SearchPath},
		Files: append(append(files[:plan.ControlFD:plan.ControlFD], theirs), files[plan.ControlFD:]...),
		Sys: &syscall.SysProcAttr{
			Cloneflags:                 namespaces | unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings:                t.ids.mapping(),
			GidMappings:                t.ids.mapping(),
			GidMappingsEnableSetgroups: true,
			Credential:                 &syscall.Credential{},
			Setsid:                     true,
		},
	})
	if err != nil {
		ours.Close()
		return nil, fmt.Errorf("start bulkhead-cell: %w", err)
	}
	return &child{process, ours}, nil
}

// sendPlan sends the plan and waits until the child has carried it out.
func (c *child) sendPlan(message any) error {
	if err := json.NewEncoder(c.control).Encode(message); err != nil {
		return fmt.Errorf("send bulkhead-cell its plan: %w", err)
	}
	var reply plan.Reply
	if err := json.NewDecoder(c.control).Decode(&reply); err != nil {
		return fmt.Errorf("bulkhead-cell ended without an answer: %w", err)
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}

// abandon kills the child and reaps it.
func (c *child) abandon() {
	_ = c.Kill()
	_, _ = c.Wait()
	c.control.Close()
}
