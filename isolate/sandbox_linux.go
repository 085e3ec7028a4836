package isolate

import (
	_ "embed"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"bulkhead/internal/transcript"
	"bulkhead/isolate/execlog"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/thread"
)

const (
	toolDir       = "/.bulkhead/bin"
	controlSocket = "/run/bulkhead/control.sock"
)

// SandboxPath is where programs are found in a sandbox.
const SandboxPath = SearchPath + ":" + toolDir

//go:embed compose-shim.sh
var composeShim string

// SandboxSpec describes one command in a sandbox.
type SandboxSpec struct {
	Argv []string
	// Env is added to PATH, HOME, USER, SHELL and DOCKER_HOST.
	Env []string
	// Tools are scripts, by name, to put on the PATH.
	Tools map[string]string
	// Placeholders are paths at which there is to be a file that cannot be opened.
	Placeholders []string
	// Files are texts to put at these paths, which must be the daemon's own choice.
	Files map[string]string
	// Links are symlinks, from a path to its target. They are made from inside, so they may be anyone's choice.
	Links map[string]string
	// Client is the host's path of a `bulkhead` to put on the PATH, with a control socket.
	Client string
	// User names the home folder; sandboxes with the same name share one.
	User string
	// Agent lets Suspend stop it.
	Agent bool
	// Terminal gives the command a terminal of this size; nil gives it pipes.
	Terminal *WindowSize
	// ReadOnly are folders of the host to show, by their path in the sandbox. Both must be the daemon's own choice.
	ReadOnly map[string]string
	// Internal marks a command of Bulkhead's own, which a fork's report leaves out.
	Internal bool
	// Programs, if set, is where each program that the command starts is recorded.
	Programs *transcript.File
	// Session needs a Client.
	Session *SessionSpec
}

// Sandbox is a running command, with everything that it started.
type Sandbox struct {
	// Streams are empty in a session.
	Streams
	Session *Session
	// Docker accepts what connects to /var/run/docker.sock in the sandbox.
	Docker net.Listener
	// Control accepts what the spec's Client connects to.
	Control net.Listener
	first   *child
	signal  func(unix.Signal) error
	exited  chan struct{}
	code    int
}

// StartSandbox runs a command beside the cell: in its network, with its /repo,
// and otherwise apart. It has a user namespace of its own with the cell's ids,
// so that root in the cell has no power over it. It ends with the cell, and
// unless it is a session with this process.
func (c *Cell) StartSandbox(spec SandboxSpec) (_ *Sandbox, retErr error) {
	s := &Sandbox{exited: make(chan struct{})}
	message := plan.Sandbox{Hostname: c.spec.Hostname, Argv: spec.Argv, Links: spec.Links, Terminal: spec.Terminal != nil}
	if spec.Session != nil {
		s.Session = &Session{*spec.Session, c.sessionDir(spec.Session.ID)}
		message.Session = &plan.Session{Terminal: spec.Terminal, Detached: spec.Session.Detached}
	}
	defer func() {
		if retErr != nil {
			if s.first != nil {
				s.first.abandon()
			}
			s.release()
		}
	}()
	if err := s.launch(c, spec, &message); err != nil {
		return nil, err
	}
	group, err := c.cgroupOf(spec)
	if err != nil {
		return nil, err
	}
	if err := enter(group, s.first.Pid, c.spec.Limits); err != nil {
		return nil, err
	}
	if s.Session != nil { // First, so that no command runs that the next daemon cannot find.
		if err := s.Session.save(s.first.Pid); err != nil {
			return nil, err
		}
	}
	message.Env = append([]string{
		"PATH=" + SandboxPath, "HOME=" + plan.Home, "USER=sandbox", "SHELL=/bin/bash",
		"DOCKER_HOST=unix:///var/run/docker.sock",
	}, spec.Env...)
	if err := s.first.sendPlan(message); err != nil {
		return nil, err
	}
	s.signal = func(sig unix.Signal) error { return s.first.Signal(sig) }
	go s.collect()
	go s.endWith(c)
	return s, nil
}

func (s *Sandbox) endWith(c *Cell) {
	select {
	case <-c.done:
		s.Signal(unix.SIGKILL)
	case <-s.exited:
	}
}

func (s *Sandbox) launch(c *Cell, spec SandboxSpec, message *plan.Sandbox) error {
	ids := rangeOf(c.spec.Slot)
	// The sandbox's user is mapped to the owner of /repo, whoever that is on disk, so containers keep seeing the owners
	// that the folder came with.
	var folder unix.Stat_t
	if err := unix.Lstat(c.spec.WorkingDir, &folder); err != nil {
		return err
	}
	asOwner, err := openIDMap(c.spec.Program, ids.swapping(int(folder.Uid), plan.SandboxID), ids.swapping(int(folder.Gid), plan.SandboxID))
	if err != nil {
		return err
	}
	defer asOwner.Close()
	home := c.spec.home(spec.User)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	if err := os.Lchown(home, int(folder.Uid), int(folder.Gid)); err != nil {
		return err
	}

	var recorder *os.File
	if spec.Programs != nil {
		var pid int
		if pid, recorder, err = execlog.Start(c.spec.Program, *spec.Programs); err != nil {
			return err
		}
		defer recorder.Close()
		// There it outlives the daemon as a session does, and ends with the cell.
		if err := enter(c.record.Cgroup.Child(sandboxCgroup), pid, c.spec.Limits); err != nil {
			return err
		}
	}

	return thread.InNetwork(c.network, func() error {
		root := newTree(c.spec.StateDir, ids)
		root.base(c.spec)
		root.mount("/sys", "sysfs", unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOEXEC, "")
		root.bind(plan.WorkingDir, c.spec.WorkingDir, idmapped(asOwner, inert))
		root.bind(plan.Home, home, idmapped(asOwner, inert))
		if s.populate(root, spec); root.err != nil {
			return root.err
		}
		theirs, err := s.open(spec.Terminal, ids.host(plan.SandboxID))
		if err == nil && s.Session != nil {
			var held []*os.File
			held, err = s.handOver()
			theirs = append(theirs, held...)
		}
		defer closeAll(theirs...)
		if err != nil {
			return err
		}
		if recorder != nil {
			theirs = append(theirs, recorder)
			message.RecorderFD = len(theirs) // plan.ControlFD comes among them.
		}
		s.first, err = root.launch(plan.RoleSandbox, 0, theirs...)
		return err
	})
}

// populate adds the sandbox's own files and sockets.
func (s *Sandbox) populate(root *tree, spec SandboxSpec) {
	root.programSettings()
	for path, source := range spec.ReadOnly {
		root.bind(path, source, unix.MountAttr{Attr_set: readOnly})
	}
	root.file(plan.ComposeShim, composeShim, 0o755)
	for name, script := range spec.Tools {
		root.file(toolDir+"/"+name, script, 0o755)
	}
	for _, path := range spec.Placeholders {
		root.file(path, "", 0)
	}
	for path, text := range spec.Files {
		root.file(path, text, 0o644)
	}
	if listener := root.socket(proxySocket); listener != nil {
		s.Docker = listener
	}
	if spec.Client == "" {
		return
	}
	root.bind(toolDir+"/bulkhead", spec.Client, unix.MountAttr{Attr_set: readOnly})
	if listener := root.socket(controlSocket); listener != nil {
		s.Control = listener
	}
}

func (s *Sandbox) collect() {
	defer close(s.exited)
	s.code = 128 + int(unix.SIGKILL)
	if state, err := s.first.Wait(); err == nil && state.Exited() {
		s.code = state.ExitCode()
	}
	s.first.control.Close()
}

// Signal sends sig to the command's process group. SIGKILL ends the sandbox.
func (s *Sandbox) Signal(sig syscall.Signal) {
	_ = s.signal(sig) // It may have ended.
}

// Wait returns the command's exit code, or 128 plus the signal that ended it.
func (s *Sandbox) Wait() int {
	<-s.exited
	return s.code
}

// Close ends the sandbox and frees its streams and socket.
func (s *Sandbox) Close() {
	s.Signal(unix.SIGKILL)
	s.Wait()
	s.release()
}

func (s *Sandbox) release() {
	closeAll(s.Stdin, s.Stdout, s.Stderr)
	for _, listener := range []net.Listener{s.Docker, s.Control} {
		if listener != nil {
			listener.Close()
		}
	}
	if s.Session != nil {
		_ = os.RemoveAll(s.Session.dir) // Otherwise it goes with the cell.
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
