package relay

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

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
	switch _, unedited := response.Body.(*replyBody); {
	case bulk && unedited && response.Close && len(response.TransferEncoding) > 0 && c.request.ProtoMinor > 0:
		// The daemon hangs up after its last chunk, so the chunks can pass as they are.
		c.closing = true
		head := c.head(response, chunkedFraming)
		defer head.free()
		if c.write(head.Bytes()) {
			pipe(c.conn, daemon, from.reader)
		}
	case bulk:
		c.send(response, largeBuffers, true)
	default:
		c.send(response, smallBuffers, true)
	}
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
		head := c.head(response)
		defer head.free()
		c.write(head.Bytes())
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
	var head *head
	chunked := length < 0 && c.request.ProtoMinor > 0
	switch {
	case chunked:
		head = c.head(response, chunkedFraming)
	case length >= 0:
		head = c.head(response, "Content-Length: ", strconv.FormatInt(length, 10), "\r\n")
	default:
		head = c.head(response)
	}
	defer head.free()
	for {
		var end []byte
		if n > 0 && chunked {
			head.Write(strconv.AppendInt(head.AvailableBuffer(), int64(n), 16))
			head.add("\r\n")
			end = lineEnd
		}
		var last []byte
		if errors.Is(err, io.EOF) && chunked {
			last = lastChunk
		}
		if !c.write(head.Bytes(), (*buffer)[:n], end, last) || err != nil {
			c.closing = c.closing || !errors.Is(err, io.EOF)
			return
		}
		head.Reset()
		n, err = response.Body.Read(*buffer)
	}
}

const chunkedFraming = "Transfer-Encoding: chunked\r\n"

var lineEnd, lastChunk = []byte("\r\n"), []byte("0\r\n\r\n")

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
	c.pieces = c.pieceRoom[:0]
	for _, piece := range pieces {
		if len(piece) > 0 {
			c.pieces = append(c.pieces, piece)
		}
	}
	_, err := c.pieces.WriteTo(c.conn)
	c.closing = c.closing || err != nil
	return err == nil
}

func (c *Client) head(response *http.Response, framing ...string) *head {
	if len(framing) > 0 {
		delete(response.Header, "Content-Length")
	}
	head := replyHead(response.StatusCode, response.Header)
	if head.add(framing...); c.closing {
		head.add("Connection: close\r\n")
	}
	head.add("\r\n")
	return head
}
