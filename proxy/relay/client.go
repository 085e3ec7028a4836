package relay

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"bulkhead/proxy/refusal"
)

// The limits on a client's request.
const (
	MaxHeadSize = 1 << 20
	HeadTimeout = 10 * time.Second
	BodyTimeout = time.Minute // for a JSON body; an upload has none
)

// lingerTime is how long a client may go on sending before it reads the last reply.
const lingerTime = 10 * time.Second

// Client is the connection from a Docker client.
type Client struct {
	conn   net.Conn
	meter  meter
	reader *bufio.Reader

	request  *http.Request // the one being served
	served   bool
	bodyRead bool
	closing  bool

	// These are kept so that a write allocates nothing.
	pieces    net.Buffers
	pieceRoom [4][]byte
}

// NewClient wraps a connection, and starts the deadline for the head of its first request.
func NewClient(conn net.Conn, reserve ReserveFunc) *Client {
	c := &Client{conn: conn, meter: meter{from: conn, reserve: reserve}}
	c.reader = bufio.NewReader(&c.meter)
	c.allow(HeadTimeout)
	return c
}

// allow sets the deadline for the part of a request that is read into memory.
func (c *Client) allow(timeout time.Duration) {
	c.meter.due, c.meter.off = time.Now().Add(timeout), false
	_ = c.conn.SetReadDeadline(c.meter.due) // A failure shows in the next read.
}

func (c *Client) liftLimits() {
	c.meter.off, c.meter.inHead = true, false
	_ = c.conn.SetReadDeadline(time.Time{})
}

// Next reads the head of the next request. It returns io.EOF when the connection is finished.
// Any other error is a refusal, to be sent as the last reply.
func (c *Client) Next() (*http.Request, error) {
	if c.meter.releaseSlot(); c.closing {
		return nil, io.EOF
	}
	c.request, c.closing = nil, true
	if _, err := c.reader.Peek(1); err != nil {
		return nil, io.EOF
	}
	if c.served { // Between requests a client may idle for as long as it likes.
		c.allow(HeadTimeout)
	}
	c.served, c.meter.inHead, c.meter.taken = true, true, c.reader.Buffered()
	request, err := http.ReadRequest(c.reader)
	switch {
	case c.meter.refused != nil:
		return nil, c.meter.refused
	case err != nil && time.Now().After(c.meter.due): // The parser calls a line cut short malformed.
		return nil, refusal.New(http.StatusRequestTimeout, "limit", "the request's head took over the limit of %s", HeadTimeout)
	case err != nil: // Its text could quote a login header.
		return nil, refusal.Malformed("the request is not valid HTTP/1.1")
	case request.ProtoMajor != 1:
		return nil, refusal.New(http.StatusHTTPVersionNotSupported, "http2", "the proxy speaks HTTP/1.1 only")
	}
	c.liftLimits()
	c.request = request
	c.bodyRead, c.closing = request.ContentLength == 0, request.Close || request.ProtoMinor == 0
	return request, nil
}

// Upload returns the request's body as a stream. The connection ends with the reply.
func (c *Client) Upload() io.Reader {
	c.sendContinue()
	c.meter.from = bufio.NewReaderSize(c.conn, bulkSize)
	return c.request.Body
}

// ReadBody reads the whole body, which is refused if it is over limit, however it is framed.
func (c *Client) ReadBody(limit int64) ([]byte, error) {
	if c.bodyRead {
		return nil, nil
	}
	var data []byte
	var err error
	if c.request.ContentLength <= limit {
		c.sendContinue()
		c.allow(BodyTimeout)
		data, err = io.ReadAll(io.LimitReader(c.request.Body, limit+1))
		c.liftLimits()
	}
	switch {
	case c.meter.refused != nil:
		return nil, c.meter.refused
	case max(c.request.ContentLength, int64(len(data))) > limit:
		return nil, refusal.New(http.StatusRequestEntityTooLarge, "limit", "the request's body is over the limit of %d MiB", limit>>20)
	case err != nil:
		return nil, refusal.Malformed("the request's body is broken, or did not arrive within %s", BodyTimeout)
	}
	c.bodyRead = true
	return data, nil
}

func (c *Client) sendContinue() {
	if c.request.ProtoMinor > 0 && strings.EqualFold(c.request.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(c.conn, "HTTP/1.1 100 Continue\r\n\r\n") // A failure shows in the read.
	}
}

// HasLeft reports whether the client has closed the connection, not just its own half. It may be called from any goroutine.
func (c *Client) HasLeft() bool {
	_, err := c.conn.Write(nil)
	return err != nil
}

// EndAfterReply makes the next reply the last.
func (c *Client) EndAfterReply() { c.closing = true }

// Close ends the connection. Closing with unread data would reset it, and the client could lose the last reply.
func (c *Client) Close() {
	if c.meter.releaseSlot(); closeWrite(c.conn) {
		_ = c.conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.conn)
	}
	c.conn.Close()
}

func closeWrite(conn net.Conn) bool {
	half, ok := conn.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}
