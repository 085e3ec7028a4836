package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	copyBuffer = 16 << 10
	// After bulkBytes a stream is spliced in the kernel. Each splice holds a pipe
	// of up to a MiB, so a fork gets only maxSplices at once.
	bulkBytes  = 1 << 20
	maxSplices = 32
)

// relay passes a connection's bytes to a server and back.
type relay struct {
	*connection
	server  *net.TCPConn
	replies sync.WaitGroup
	release func() bool
}

// startRelay begins with the server's side. The client's waits for finish.
func (c *connection) startRelay(server *net.TCPConn) *relay {
	r := &relay{connection: c, server: server}
	r.release = context.AfterFunc(c.ctx, r.hangUp)
	r.replies.Go(func() { r.pass(c.client, server, &c.allowed().Received) })
	return r
}

// Write sends the server bytes of the client's.
func (r *relay) Write(p []byte) (int, error) {
	n, err := r.server.Write(p)
	r.log.addBytes(&r.allowed().Sent, int64(n))
	return n, err
}

// finish sends first and then the rest, and returns when both sides have ended.
func (r *relay) finish(first []byte) {
	_, _ = r.Write(first) // The next write fails too.
	r.pass(r.server, r.client, &r.allowed().Sent)
	r.replies.Wait()
}

// stopReplies stops relaying the server's replies, and leaves its connection open for reuse.
func (r *relay) stopReplies() {
	r.release()
	_ = r.server.SetReadDeadline(time.Now()) // If it is closed they have stopped.
	r.replies.Wait()
	_ = r.server.SetReadDeadline(time.Time{})
}

func (r *relay) close() {
	r.release()
	r.server.Close()
}

func (r *relay) hangUp() {
	reset(r.client)
	reset(r.server)
}

func (r *relay) pass(to, from *net.TCPConn, total *int64) {
	err := r.copy(to, from, total)
	if errors.Is(err, io.EOF) {
		err = to.CloseWrite()
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		r.hangUp()
	}
}

func (r *relay) copy(to, from *net.TCPConn, total *int64) error {
	buffer := make([]byte, copyBuffer)
	for moved := 0; moved < bulkBytes || !r.splices.tryTake(); {
		n, err := from.Read(buffer)
		if err != nil {
			return err
		}
		r.log.addBytes(total, int64(n))
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		moved += n
	}
	defer r.splices.release()
	for {
		n, err := io.CopyN(to, from, bulkBytes)
		r.log.addBytes(total, n)
		if err != nil {
			return err
		}
	}
}
