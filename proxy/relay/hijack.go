package relay

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
)

// Hijack passes the daemon's 101 on, and gives both connections to the caller, to speak another protocol on.
func (c *Client) Hijack(response *http.Response, to *Upstream) (client, daemon net.Conn) {
	c.acceptUpgrade(response) // A failure shows in the first read.
	growSendBuffer(c.conn)
	growSendBuffer(to.conn)
	return withBuffered(c.conn, c.reader), withBuffered(to.conn, to.reader)
}

type prefixedConn struct {
	net.Conn
	reader io.Reader
}

func (c prefixedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// withBuffered returns a connection that begins with what its reader holds.
func withBuffered(conn net.Conn, reader *bufio.Reader) net.Conn {
	held, _ := reader.Peek(reader.Buffered()) // This much is there.
	return prefixedConn{conn, io.MultiReader(bytes.NewReader(bytes.Clone(held)), conn)}
}
