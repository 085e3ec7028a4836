package isolate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"sync/atomic"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"bulkhead/internal/crashpoint"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/thread"
)

// Cell is a running cell. It outlives the process that started it.
type Cell struct {
	spec    CellSpec
	record  record
	pidfd   *os.File
	network *os.File
	proxy   *net.UnixListener
	done    chan struct{}
	// suspended is set while all of the cell is.
	suspended atomic.Bool
}

// AdoptCell finds the cell that an earlier daemon started, or returns ErrNoCell.
// A fork's cell is never taken for a grand's, which would publish its ports on the host.
func AdoptCell(spec CellSpec) (*Cell, error) {
	rec, err := loadRecord(spec.StateDir)
	if err != nil {
		return nil, err
	}
	if rec.Limited && spec.Limits == nil {
		return nil, ErrNoCell
	}
	return attach(spec, rec)
}

func attach(spec CellSpec, rec record) (*Cell, error) {
	pidfd, err := rec.openInit()
	if err != nil {
		return nil, err
	}
	c := &Cell{spec: spec, record: rec, pidfd: pidfd, done: make(chan struct{})}
	// In this order: the pidfd answers only if the pid was still ours just before.
	if c.network, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", rec.PID)); err == nil {
		c.proxy, err = borrowListener(pidfd, plan.ProxyListenerFD)
	}
	if err != nil {
		pidfd.Close()
		c.network.Close()
		return nil, fmt.Errorf("%w: %w", ErrNoCell, err)
	}
	go c.collect()
	return c, nil
}

func borrowListener(pidfd *os.File, theirs int) (*net.UnixListener, error) {
	var ours int
	err := thread.WithFD(pidfd, func(fd int) (err error) {
		ours, err = unix.PidfdGetfd(fd, theirs, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("take the cell's socket: %w", err)
	}
	file := os.NewFile(uintptr(ours), "proxy")
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	unixListener, ok := listener.(*net.UnixListener)
	if !ok {
		listener.Close()
		return nil, errors.New("the cell's socket was replaced")
	}
	return unixListener, nil
}

// collect waits for the cell to end, and closes everything that would keep its namespaces alive.
func (c *Cell) collect() {
	awaitEnd(c.pidfd)
	// The cell shared this socket and may have made it blocking; this wakes Accept even then.
	_ = thread.WithFD(c.proxy, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RDWR) })
	c.proxy.Close()
	c.network.Close()
	c.pidfd.Close()
	close(c.done)
}

func awaitEnd(pidfd *os.File) {
	if raw, err := pidfd.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if ended > 0 {
				_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED, nil) // An adopted process is not our child.
			}
			return ended > 0
		})
	}
}

// Done is closed when the cell's last process has ended.
func (c *Cell) Done() <-chan struct{} { return c.done }

// Network is the cell's network namespace, open until Done.
func (c *Cell) Network() *os.File { return c.network }

// ContainerListener accepts the connections of containers that bind Docker's socket.
func (c *Cell) ContainerListener() net.Listener { return c.proxy }

// DialDocker connects to dockerd itself, past any policy.
func (c *Cell) DialDocker(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", c.spec.rawSocket())
}

// ResolveBind follows the symlinks in a bind source under /repo or a grant, as
// the cell would see them. dockerd cannot: those mounts are nosymfollow.
func (c *Cell) ResolveBind(unsafeSource string) (string, error) {
	linkable := pathutil.Within(unsafeSource, plan.WorkingDir)
	for _, grant := range c.spec.Grants {
		linkable = linkable || pathutil.Within(unsafeSource, grant.Path)
	}
	if !linkable {
		return unsafeSource, nil
	}
	// Only the text is used, for policy to judge; nothing is opened by it.
	root := fmt.Sprintf("/proc/%d/root", c.record.PID)
	resolved, err := securejoin.SecureJoin(root, unsafeSource)
	if err != nil {
		return "", fmt.Errorf("resolve %s: %w", unsafeSource, errors.Unwrap(err))
	}
	return path.Join("/", resolved[len(root):]), nil
}

// IsStopping reports whether an earlier daemon had begun to stop the cell.
func (c *Cell) IsStopping() bool { return c.record.Stopping }

// Stop asks dockerd to stop its containers and waits until it has, or until
// ctx ends. Then it kills what remains, sandboxes too, and clears the cell.
// A suspended cell is killed without running again.
func (c *Cell) Stop(ctx context.Context) error {
	stopping := c.record
	stopping.Stopping = true
	_ = stopping.save(c.spec.StateDir) // Only a daemon that follows a crash would miss it.
	if ctx.Err() == nil && !c.suspended.Load() && sendSignal(c.pidfd, unix.SIGTERM) == nil {
		crashpoint.Pass()
		select {
		case <-c.done:
		case <-ctx.Done():
		}
	}
	if err := Clear(c.spec.StateDir); err != nil {
		return err
	}
	<-c.done
	return nil
}

func sendSignal(pidfd *os.File, sig unix.Signal) error {
	err := thread.WithFD(pidfd, func(fd int) error { return unix.PidfdSendSignal(fd, sig, nil, 0) })
	if errors.Is(err, unix.ESRCH) {
		return ErrNoCell
	}
	return err
}
