package relay

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// hangUpCheck is how often a client that has stopped sending is checked for having gone altogether.
const hangUpCheck = 2 * time.Second

// Tunnel joins the client to the daemon after its 101, until the daemon stops sending.
// A client that asked for no upgrade gets the 200 that the daemon would have given it.
func (c *Client) Tunnel(response *http.Response, to *Upstream) {
	c.closing = true
	var head *head
	if c.request.Header.Get("Upgrade") == "" {
		head = replyHead(http.StatusOK, response.Header)
	} else {
		head = replyHead(response.StatusCode, response.Header)
		head.add("Connection: Upgrade\r\nUpgrade: ", response.Header.Get("Upgrade"), "\r\n")
	}
	defer head.free()
	if !c.write(head.Bytes(), lineEnd) {
		return
	}
	done := make(chan struct{})
	defer close(done)
	go c.sendInput(to.conn, done)
	// docker-py reads the stream beneath its own buffer, and loses what arrives along with the head.
	awaitRead(c.conn)
	pipe(c.conn, to.reader)
}

func (c *Client) sendInput(daemon net.Conn, done <-chan struct{}) {
	if !pipe(daemon, c.reader) {
		// The process has stopped reading. A client that is stuck in a write would never read its output.
		_, _ = io.Copy(io.Discard, c.conn)
	}
	closeWrite(daemon)
	ticker := time.NewTicker(hangUpCheck)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			if _, err := c.conn.Write(nil); err != nil {
				daemon.Close()
				return
			}
		}
	}
}

// pipe copies until the source ends, beginning with what its reader holds. It reports false if a write failed.
// It holds no buffer while it waits.
func pipe(to io.Writer, from *bufio.Reader) bool {
	for {
		if _, err := from.Peek(1); err != nil {
			return true
		}
		buffer := largeBuffers.Get().(*[]byte)
		var readErr, writeErr error
		// A read that fills the reader's own buffer means that more is probably coming.
		for n := from.Size(); n >= from.Size() && readErr == nil && writeErr == nil; {
			if n, readErr = from.Read(*buffer); n > 0 {
				_, writeErr = to.Write((*buffer)[:n])
			}
		}
		largeBuffers.Put(buffer)
		if readErr != nil || writeErr != nil {
			return writeErr == nil
		}
	}
}
