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

// acceptUpgrade passes the daemon's 101 on. A client that asked for no upgrade gets the 200 that the daemon would have given it.
func (c *Client) acceptUpgrade(response *http.Response) bool {
	c.closing = true
	var head *head
	if c.request.Header.Get("Upgrade") == "" {
		head = replyHead(http.StatusOK, response.Header)
	} else {
		head = replyHead(response.StatusCode, response.Header)
		head.add("Connection: Upgrade\r\nUpgrade: ", response.Header.Get("Upgrade"), "\r\n")
	}
	defer head.free()
	return c.write(head.Bytes(), lineEnd)
}

// Tunnel joins the client to the daemon after its 101, until the daemon stops sending.
func (c *Client) Tunnel(response *http.Response, to *Upstream) {
	if !c.acceptUpgrade(response) {
		return
	}
	done := make(chan struct{})
	defer close(done)
	go c.sendInput(to.conn, done)
	// docker-py reads the stream beneath its own buffer, and loses what arrives along with the head.
	awaitRead(c.conn)
	pipe(c.conn, to.conn, to.reader)
}

func (c *Client) sendInput(daemon net.Conn, done <-chan struct{}) {
	if !pipe(daemon, c.conn, c.reader) {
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

// spliceAfter is how much a stream moves before it is worth the two descriptors of a pipe.
const spliceAfter = 1 << 20

// pipe copies until the source ends, beginning with what its reader holds. It reports false if a write failed.
// It holds no buffer while it waits.
func pipe(to, from net.Conn, reader *bufio.Reader) bool {
	for moved, tried := 0, false; ; {
		if moved > spliceAfter && !tried && reader.Buffered() == 0 {
			growSendBuffer(to)
			if spliced, written := splice(to, from); spliced {
				return written
			}
			tried = true
		}
		if _, err := reader.Peek(1); err != nil {
			return true
		}
		buffer := largeBuffers.Get().(*[]byte)
		n, _ := reader.Read(*buffer) // It gives what it holds.
		_, err := to.Write((*buffer)[:n])
		// A read that fills the reader's own buffer means that more is probably coming.
		if n == reader.Size() && err == nil {
			more, _ := reader.Read(*buffer) // An end shows again in the next read.
			_, err = to.Write((*buffer)[:more])
			n += more
		}
		largeBuffers.Put(buffer)
		if moved += n; err != nil {
			return false
		}
	}
}
