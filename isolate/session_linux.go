package isolate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
	"bulkhead/isolate/session"
	"bulkhead/isolate/thread"
)

const (
	sessionsDir = "sessions"
	// queryLimit is how long a holder, which is in the sandbox, may keep the daemon waiting.
	queryLimit = 2 * time.Second
)

// SessionSpec makes a sandbox a session: its first process holds the command's streams, and it
// outlives this process. It ends with Close, with the cell, or plan.SessionLinger after its command.
type SessionSpec struct {
	// ID is a file name.
	ID string `json:"id"`
	// Detached says that no client is about to attach.
	Detached bool `json:"-"`
	// Note is kept for whoever adopts the sandbox.
	Note json.RawMessage `json:"note"`
}

// Session is the way to a sandbox's holder.
type Session struct {
	SessionSpec
	// dir has its record and its socket.
	dir string
}

// sessionRecord is how a later daemon finds a session.
type sessionRecord struct {
	Version int `json:"version"`
	SessionSpec
	PID int `json:"pid"`
	// StartTime tells the holder from a later process with its pid.
	StartTime string `json:"start_time"`
}

func (c *Cell) sessionDir(id string) string { return filepath.Join(c.spec.StateDir, sessionsDir, id) }

// atSocket works around the kernel's limit on the length of a socket's path.
func (s *Session) atSocket(use func(*net.UnixAddr) error) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: session.Network, Name: fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd())})
}

// Dial connects to the holder. What it says comes from the sandbox, and is not to be trusted.
func (s *Session) Dial() (*session.Conn, error) {
	conn := new(session.Conn)
	err := s.atSocket(func(address *net.UnixAddr) (err error) {
		conn.UnixConn, err = net.DialUnix(session.Network, nil, address)
		return err
	})
	return conn, err
}

// ExitCode returns nil while the command runs.
func (s *Session) ExitCode() (*int, error) {
	conn, err := s.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(queryLimit)), conn.Send(session.Message{Kind: session.Query})); err != nil {
		return nil, err
	}
	state, err := conn.Receive()
	if state.Kind != session.Exited {
		return nil, err
	}
	return new(state.Number()), nil
}

func (s *Session) listen() (listener *net.UnixListener, err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	err = s.atSocket(func(address *net.UnixAddr) (err error) {
		if listener, err = net.ListenUnix(session.Network, address); err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

// handOver returns what the holder inherits, from plan.SessionListenerFD on. The caller closes them.
func (s *Sandbox) handOver() (files []*os.File, err error) {
	var listener *net.UnixListener
	var elsewhere sync.WaitGroup // On the calling thread, the new root hides the state folder.
	elsewhere.Go(func() { listener, err = s.Session.listen() })
	if elsewhere.Wait(); err != nil {
		return nil, err
	}
	defer listener.Close()
	for _, listener := range []net.Listener{listener, s.Docker, s.Control} {
		socket, isOpen := listener.(*net.UnixListener)
		if !isOpen {
			return files, errors.New("a session needs a control socket")
		}
		// Not socket.File: passing that to a process would make the daemon's own listener blocking.
		err := thread.WithFD(socket, func(fd int) error {
			duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			if err == nil {
				files = append(files, os.NewFile(uintptr(duplicate), "listener"))
			}
			return err
		})
		if err != nil {
			return files, err
		}
	}
	files = append(files, s.Stdin, s.Stdout, cmp.Or(s.Stderr, s.Stdout))
	s.Streams = Streams{}
	return files, nil
}

func (s *Session) save(pid int) error {
	content, err := json.Marshal(sessionRecord{recordVersion, s.SessionSpec, pid, startTime(pid)})
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(s.dir, "session.json"), content, 0o600)
}

// startTime returns "" for a process that has gone.
func startTime(pid int) string {
	const field = 22 - 3 // Counted from the one after the name, which may hold anything.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > field {
		return fields[field]
	}
	return ""
}

// AdoptSessions returns the sessions that an earlier daemon started in the cell, and clears away those that have ended.
func (c *Cell) AdoptSessions() (sandboxes []*Sandbox, err error) {
	entries, _ := os.ReadDir(c.sessionDir("")) // Most cells have none.
	for _, entry := range entries {
		s := &Sandbox{Session: &Session{dir: c.sessionDir(entry.Name())}, exited: make(chan struct{})}
		if adoptErr := s.adopt(); adoptErr == nil {
			go s.endWith(c)
			sandboxes = append(sandboxes, s)
		} else if s.release(); !errors.Is(adoptErr, os.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("session %s: %w", entry.Name(), adoptErr))
		}
	}
	return sandboxes, err
}

func (s *Sandbox) adopt() error {
	var record sessionRecord
	content, err := os.ReadFile(filepath.Join(s.Session.dir, "session.json"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, &record); err != nil {
		return err
	}
	fd, err := unix.PidfdOpen(record.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return os.ErrNotExist
	}
	pidfd := os.NewFile(uintptr(fd), "holder")
	if startTime(record.PID) != record.StartTime { // After the pidfd is open, so that it is the same process.
		pidfd.Close()
		return os.ErrNotExist
	}
	s.Session.SessionSpec, s.code = record.SessionSpec, 128+int(unix.SIGKILL)
	s.signal = func(sig unix.Signal) error { return sendSignal(pidfd, sig) }
	go func() {
		awaitEnd(pidfd)
		pidfd.Close()
		close(s.exited)
	}()
	if err = s.borrowListeners(pidfd); err == nil && record.Version != recordVersion {
		err = fmt.Errorf("it has version %d, and this Bulkhead knows %d", record.Version, recordVersion)
	}
	if err != nil {
		s.Signal(unix.SIGKILL) // Nothing runs on that nobody can list.
	}
	return err
}

func (s *Sandbox) borrowListeners(pidfd *os.File) error {
	docker, err := borrowListener(pidfd, plan.SessionDockerFD)
	if err != nil {
		return err
	}
	s.Docker = docker
	control, err := borrowListener(pidfd, plan.SessionControlFD)
	if err == nil {
		s.Control = control
	}
	return err
}
