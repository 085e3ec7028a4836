package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
)

const daemonStartLimit, daemonEndLimit = 5 * time.Minute, 10 * time.Second

// connectHere reaches this host's daemon. For root it starts one if none runs.
func (s *session) connectHere(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := net.Dial("unix", api.ControlSocket())
	if err == nil {
		return conn, nil
	}
	if os.Geteuid() != 0 {
		return nil, fault.Errorf(fault.Unreachable, "no daemon answers at %s", api.ControlSocket()).
			Try("Ask an administrator to start it, which any bulkhead command of root's does")
	}
	s.progress("start the daemon")
	ctx, cancel := context.WithTimeout(ctx, daemonStartLimit)
	defer cancel()
	for ended := startDaemon(); ; {
		select {
		case err := <-ended:
			if err != nil {
				return nil, fault.Errorf(fault.Unreachable, "the daemon did not start: %v", err).Try("Check the host", "bulkhead", "doctor")
			}
			time.Sleep(200 * time.Millisecond) // Another is starting, or has yet to end.
			ended = nil
		case <-ctx.Done():
			return nil, fault.Errorf(fault.Unreachable, "gave up waiting for the daemon").Try("Read its log", "tail", daemonLog())
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := net.Dial("unix", api.ControlSocket()); err == nil {
			return conn, nil
		}
		if ended == nil {
			ended = startDaemon()
		}
	}
}

// awaitingDaemonExit runs a call that ends the daemon. If the daemon is on this host, it waits until the process has
// closed its files.
func (s *session) awaitingDaemonExit(conn io.ReadWriteCloser, call func() error) error {
	socket, isLocal := conn.(*net.UnixConn)
	if !isLocal {
		return call()
	}
	pidfd, err := caller.PeerProcess(socket)
	if err != nil { // It is in a pid namespace that this one cannot see.
		return call()
	}
	defer unix.Close(pidfd)
	if err := call(); err != nil {
		return err
	}
	for due := time.Now().Add(daemonEndLimit); ; {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(max(0, time.Until(due).Milliseconds())))
		if err == nil && ended == 0 {
			s.warn("every repo is stopped, but the daemon keeps its logs open until a slow client has read its reply")
		}
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func daemonLog() string { return filepath.Join(api.Root(), "daemon.log") }

// startDaemon starts a daemon that inherits nothing from this process. The channel reports its exit: nil if another
// daemon was already running, and otherwise its last error.
func startDaemon() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- runDaemon() }()
	return ended
}

func runDaemon() error {
	if hasUnit() {
		return startUnit()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(api.Root(), 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(daemonLog(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// Descriptors that this process inherited, such as a pipe that a caller waits on, stay here.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	cmd := inOwnScope(self, "daemon")
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.Env = []string{"PATH=" + isolate.SearchPath, "BULKHEAD_ROOT=" + api.Root(), "BULKHEAD_RUNDIR=" + api.RunDir()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = cmd.Run(); err == nil || cmd.ProcessState.ExitCode() == exitDaemonRunning {
		return nil
	}
	said, _ := io.ReadAll(io.NewSectionReader(log, start, 1<<20)) // Without it, the exit status has to do.
	return lastLoggedError(said, err)
}

// lastLoggedError returns the last error in a daemon's log with its hints, or else err.
func lastLoggedError(log []byte, err error) error {
	for line := range bytes.Lines(log) {
		if reason, found := bytes.CutPrefix(bytes.TrimSpace(line), []byte("error: ")); found {
			err = errors.New(string(reason))
		} else if bytes.HasPrefix(line, []byte("hint: ")) {
			err = fmt.Errorf("%w. %s", err, bytes.TrimSpace(line[len("hint: "):]))
		}
	}
	return err
}
