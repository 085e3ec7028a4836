package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// How long the daemon may take over a reply that is no stream. A change can include a container's grace period.
const (
	readLimit   = 15 * time.Minute
	changeLimit = 6 * time.Hour
)

var errAbandoned = errors.New("the client has left")

func (m *Message) isRead() bool { return m.Method == http.MethodGet || m.Method == http.MethodHead }

func (m *Message) isStream() bool { return m.Live || m.Last || m.Upload != nil || m.Upgrade != "" }

// watchdog closes the connection to a daemon that does not answer a call. A nil one does nothing.
type watchdog struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	cause   error
}

// watch closes the connection when m's time limit passes, or when the client has left. A change that is not a stream is
// awaited even after the client has left, because the proxy may have to act on its result.
func watch(conn net.Conn, m *Message, abandoned func() bool) *watchdog {
	w, began, limit := &watchdog{}, time.Now(), cmp.Or(m.Limit, changeLimit)
	if m.isRead() {
		limit = cmp.Or(m.Limit, readLimit)
	}
	isStream, mayAbandon := m.isStream(), abandoned != nil && (m.isRead() || m.isStream())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(hangUpCheck, limit), func() {
		var cause error
		if !isStream && time.Since(began) >= limit {
			cause = fmt.Errorf("it took over the limit of %s", limit)
		} else if mayAbandon && abandoned() {
			cause = errAbandoned
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case w.stopped:
		case cause != nil:
			w.cause = cause
			conn.Close()
		default:
			w.timer.Reset(hangUpCheck)
		}
	})
	return w
}

// stop returns why the connection was closed, if it was.
func (w *watchdog) stop() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	return w.cause
}
