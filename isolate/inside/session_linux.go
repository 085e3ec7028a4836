package inside

import (
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/holder"
	"bulkhead/isolate/plan"
)

// startHolder makes this process the holder of a session.
func startHolder(spec plan.Session) (*holder.Holder, error) {
	// The command has the same user, and must not reach the sockets through /proc or ptrace.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	socket := os.NewFile(plan.SessionListenerFD, "session")
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	open := func(fd int) *os.File {
		err = errors.Join(err, unix.SetNonblock(fd, true)) // So that Close interrupts a Write.
		return os.NewFile(uintptr(fd), "stream")
	}
	streams := holder.Streams{Stdin: open(plan.SessionStdinFD), Stdout: open(plan.SessionStdoutFD)}
	if spec.Terminal == nil {
		streams.Stderr = open(plan.SessionStderrFD)
	}
	if err != nil {
		return nil, err
	}
	return holder.Start(listener.(*net.UnixListener), streams, spec.Terminal, spec.Detached), nil
}

// linger ends what the command left running, and keeps its last output and its exit code for a client.
func linger(h *holder.Holder, code int) {
	_ = unix.Kill(-1, unix.SIGKILL) // In a pid namespace, that is every other process of it.
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	for _, inner := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		inner.Close()
	}
	go h.Finish(code)
	time.Sleep(plan.SessionLinger)
}
