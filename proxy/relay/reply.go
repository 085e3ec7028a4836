package relay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

// A thousand quiet streams each hold a small buffer. Bulk transfers want a large one.
var smallBuffers, largeBuffers = bufferPool(16 << 10), bufferPool(128 << 10)

func bufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// ReplyJSON sends a reply that the proxy makes itself. The Go client reads an error only under this exact content type.
func (c *Client) ReplyJSON(status int, body []byte) {
	c.Reply(&http.Response{
		StatusCode:    status,
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(bytes.NewReader(body)),
	})
}

// Reply sends a reply that has an end, in one write if it is small.
func (c *Client) Reply(response *http.Response) {
	c.send(response, largeBuffers, false)
}

// Stream sends a reply's head at once and each piece as it comes. If the client hangs up, so does the proxy.
func (c *Client) Stream(response *http.Response, from *Upstream, bulk bool) {
	daemon, uploaded := from.conn, from.uploaded
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if uploaded != nil && <-uploaded != nil {
			return
		}
		if uploaded != nil { // What follows a tar's last entry is still to come.
			_, _ = io.Copy(io.Discard, c.conn)
			daemon.Close()
		} else if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			daemon.Close()
		}
	}()
	buffers := smallBuffers
	if bulk {
		buffers = largeBuffers
	}
	c.send(response, buffers, true)
	if !c.closing {
		_ = c.conn.SetReadDeadline(time.Unix(1, 0))
		<-watched
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}

// send leaves a broken body without its last chunk, so that the client knows it is cut short.
func (c *Client) send(response *http.Response, buffers *sync.Pool, live bool) {
	c.closing = c.closing || !c.bodyRead
	if c.request != nil && c.request.Method == http.MethodHead ||
		response.StatusCode == http.StatusNoContent || response.StatusCode == http.StatusNotModified {
		c.write(c.head(response, ""))
		return
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	var n int
	var err error
	length := response.ContentLength
	if !live {
		if n, err = fill(response.Body, *buffer); errors.Is(err, io.EOF) {
			length = int64(n)
		}
	}
	framing, chunked := "", length < 0 && c.request.ProtoMinor > 0
	if chunked {
		framing = "Transfer-Encoding: chunked\r\n"
	} else if length >= 0 {
		framing = "Content-Length: " + strconv.FormatInt(length, 10) + "\r\n"
	}
	for pieces := [][]byte{c.head(response, framing)}; ; pieces = pieces[:0] {
		if data := (*buffer)[:n]; n > 0 && chunked {
			pieces = append(pieces, fmt.Appendf(nil, "%x\r\n", n), data, []byte("\r\n"))
		} else if n > 0 {
			pieces = append(pieces, data)
		}
		if errors.Is(err, io.EOF) && chunked {
			pieces = append(pieces, []byte("0\r\n\r\n"))
		}
		if !c.write(pieces...) || err != nil {
			c.closing = c.closing || !errors.Is(err, io.EOF)
			return
		}
		n, err = response.Body.Read(*buffer)
	}
}

// fill differs from io.ReadFull in telling a body's end from a broken connection.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var read int
		read, err = r.Read(buffer[n:])
		n += read
	}
	return n, err
}

func (c *Client) write(pieces ...[]byte) bool {
	_, err := (*net.Buffers)(&pieces).WriteTo(c.conn)
	c.closing = c.closing || err != nil
	return err == nil
}

var hopHeaders = map[string]bool{"Connection": true, "Keep-Alive": true, "Transfer-Encoding": true, "Upgrade": true, "Trailer": true}

func (c *Client) head(response *http.Response, framing string) []byte {
	if framing != "" {
		response.Header.Del("Content-Length")
	}
	if c.closing {
		framing += "Connection: close\r\n"
	}
	return formatHead(response.StatusCode, response.Header, framing)
}

func formatHead(status int, header http.Header, extra string) []byte {
	head := bytes.NewBuffer(make([]byte, 0, 512))
	fmt.Fprintf(head, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = header.WriteSubset(head, hopHeaders) // A buffer takes everything.
	head.WriteString(extra + "\r\n")
	return head.Bytes()
}
