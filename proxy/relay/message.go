package relay

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"
)

// Message is a request to the daemon.
type Message struct {
	Method, Target string
	Header         http.Header
	Upgrade        string // the protocol to ask for
	JSON           []byte
	Last           bool // whether the daemon is to hang up after its reply
	Live           bool // whether the reply may stay quiet for long
	// Limit is how long the whole reply may take, if that is not the usual time.
	Limit time.Duration
	// Upload writes a tar while the reply is read. If it fails, the daemon sees a broken request.
	Upload func(io.Writer) error
}

func (m *Message) writeTo(conn net.Conn) (int, error) {
	head := newHead()
	defer head.free()
	head.add(m.Method, " ", m.Target, " HTTP/1.1\r\nHost: docker\r\n")
	head.addHeader(m.Header)
	if m.Upgrade != "" {
		head.add("Connection: Upgrade\r\nUpgrade: ", m.Upgrade, "\r\n")
	}
	if m.Last {
		head.add("Connection: close\r\n")
	}
	switch {
	case m.Upload != nil:
		head.WriteString("Content-Type: application/x-tar\r\nTransfer-Encoding: chunked\r\n")
	case len(m.JSON) > 0:
		head.add("Content-Type: application/json\r\nContent-Length: ", strconv.Itoa(len(m.JSON)), "\r\n")
	}
	head.WriteString("\r\n")
	head.Write(m.JSON)
	return conn.Write(head.Bytes())
}

// upload leaves the connection open after a failed write, because the daemon's reply may say why it stopped reading.
func upload(conn net.Conn, write func(io.Writer) error, result chan<- error) {
	growSendBuffer(conn)
	buffered := bufio.NewWriterSize(conn, bulkSize)
	chunks := httputil.NewChunkedWriter(buffered)
	err := func() (err error) {
		defer func() {
			if panicked := recover(); panicked != nil {
				err = fmt.Errorf("read the upload: %v", panicked)
			}
		}()
		return write(chunks)
	}()
	if err == nil {
		_ = chunks.Close()
		_, _ = buffered.WriteString("\r\n")
	}
	if buffered.Flush() != nil {
		err = nil
	}
	result <- err
	if err != nil {
		conn.Close()
	}
}
