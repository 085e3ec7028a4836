// Package activity tracks whether someone is working in a repo.
package activity

import (
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Tracker counts sessions and connections. The zero value has never been used.
type Tracker struct {
	mu       sync.Mutex
	sessions int
	conns    []syscall.RawConn
	last     time.Time // on Go's monotonic clock
}

// Begin notes a use that lasts until end is first called.
func (t *Tracker) Begin() (end func()) {
	add := func(n int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sessions, t.last = t.sessions+n, time.Now()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// Watch returns the result of a dial unchanged, and counts the repo as in use until the connection is closed. It does
// not wrap the connection, which would keep the proxy from using splice.
func (t *Tracker) Watch(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropClosed()
	t.last = time.Now()
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			t.conns = append(t.conns, raw)
		}
	}
	return conn, nil
}

func (t *Tracker) dropClosed() {
	t.conns = slices.DeleteFunc(t.conns, func(raw syscall.RawConn) bool { return raw.Control(func(uintptr) {}) != nil })
}

// IsBusy reports whether a use is under way.
func (t *Tracker) IsBusy() bool { return t.Idle() == 0 }

// Idle returns the time since the last use that it has seen, which is 0 during one.
func (t *Tracker) Idle() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropClosed(); t.sessions > 0 || len(t.conns) > 0 {
		t.last = time.Now()
		return 0
	}
	if t.last.IsZero() {
		return math.MaxInt64
	}
	return max(1, time.Since(t.last))
}
