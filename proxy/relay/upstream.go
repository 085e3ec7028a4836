// Package relay moves HTTP/1.1 between one client connection and one connection to the daemon.
// A plain request is read, sent and answered on the caller's goroutine. Only an upload, a tunnel
// and the wait for a streaming client to hang up take a second one. No stream has a time limit.
package relay

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// staleAfter is how long a connection may be idle and still be used for a request that cannot be retried.
const staleAfter = time.Second

// Dialer connects to the daemon.
type Dialer func(context.Context) (net.Conn, error)

// GatewayError is a failure to reach or hear the daemon.
type GatewayError struct{ Err error }

func (e *GatewayError) Error() string { return "the Docker daemon did not answer: " + e.Err.Error() }
func (e *GatewayError) Unwrap() error { return e.Err }

// Upstream is a connection to the daemon that is made when it is needed, and again after it broke.
// It serves one request at a time.
type Upstream struct {
	ctx  context.Context
	dial Dialer

	conn     net.Conn
	reader   *bufio.Reader // of the last reply that could be piped
	unwatch  func() bool
	reusable bool
	lastUsed time.Time
	uploaded chan error // receives the result of the current Upload
	watchdog *watchdog  // of the current call

	// Abandoned, if set, reports whether the client has left.
	Abandoned func() bool
	// Version is for the caller to note the daemon's API version. It is 0 on each new connection.
	Version int
}

// NewUpstream does not dial. The end of ctx closes the connection.
func NewUpstream(ctx context.Context, dial Dialer) *Upstream { return &Upstream{ctx: ctx, dial: dial} }

// Another returns a separate connection to the same daemon.
func (u *Upstream) Another() *Upstream { return NewUpstream(u.ctx, u.dial) }

// Close drops the connection. A later Send makes a new one.
func (u *Upstream) Close() {
	if u.conn != nil {
		u.unwatch()
		_ = u.watchdog.stop()
		u.conn.Close()
		u.conn, u.reader, u.Version = nil, nil, 0
	}
}

func (u *Upstream) connect() error {
	conn, err := u.dial(u.ctx)
	if err != nil {
		return &GatewayError{err}
	}
	u.conn = conn
	u.unwatch = context.AfterFunc(u.ctx, func() { conn.Close() })
	return nil
}

// Send returns the head of the daemon's reply. The connection is used again only if the body is read to its end.
func (u *Upstream) Send(m *Message) (*http.Response, error) {
	repeatable := m.isRead()
	if !u.reusable || !repeatable && time.Since(u.lastUsed) > staleAfter {
		u.Close()
	}
	u.reusable, u.uploaded = false, nil
	for {
		reused := u.conn != nil
		if !reused {
			if err := u.connect(); err != nil {
				return nil, err
			}
		}
		u.watchdog = watch(u.conn, m, u.Abandoned)
		written, err := m.writeTo(u.conn)
		if err == nil {
			var response *http.Response
			if response, err = u.receive(m); err == nil {
				return response, nil
			}
		}
		u.Close()
		if cause := u.watchdog.stop(); cause != nil {
			return nil, &GatewayError{cause}
		}
		select {
		case uploadErr := <-u.uploaded:
			if uploadErr != nil {
				return nil, uploadErr
			}
		default:
		}
		// The daemon may have restarted since the last request.
		if !reused || written > 0 && !repeatable {
			return nil, &GatewayError{err}
		}
	}
}

func (u *Upstream) receive(m *Message) (*http.Response, error) {
	if m.Upload != nil {
		u.uploaded = make(chan error, 1)
		go upload(u.conn, m.Upload, u.uploaded)
	}
	var reader *bufio.Reader
	if m.isStream() {
		reader = bufio.NewReader(u.conn)
		u.reader = reader
	} else {
		reader = largeReaders.Get().(*bufio.Reader)
		reader.Reset(u.conn)
	}
	var asked *http.Request // Only a HEAD changes how the reply is read.
	if m.Method == http.MethodHead {
		asked = &http.Request{Method: m.Method}
	}
	response, err := http.ReadResponse(reader, asked)
	if err != nil {
		return nil, err
	}
	if m.isStream() { // From here on, the stream itself notices a client that leaves.
		_ = u.watchdog.stop()
	}
	body := &replyBody{Reader: response.Body, upstream: u, from: reader, keep: !response.Close && m.Upload == nil && m.Upgrade == "" && !m.Last}
	if response.Body == http.NoBody {
		body.finish()
	}
	response.Body = body
	return response, nil
}

// replyBody frees the connection at its end. Closing it reads nothing, since a stream may have no end.
type replyBody struct {
	io.Reader
	upstream *Upstream
	from     *bufio.Reader
	keep     bool
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.Reader == nil {
		return 0, io.EOF
	}
	n, err := b.Reader.Read(p)
	if err == io.EOF {
		b.finish()
	}
	return n, err
}

func (b *replyBody) finish() {
	u := b.upstream
	b.Reader, u.reusable, u.lastUsed = nil, u.watchdog.stop() == nil && b.keep && b.from.Buffered() == 0, time.Now()
	if b.from.Size() == bulkSize {
		largeReaders.Put(b.from)
	}
}

func (b *replyBody) Close() error { return nil }
