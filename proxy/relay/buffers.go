package relay

import (
	"bufio"
	"bytes"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// bulkSize is how much a large transfer moves with one system call.
const bulkSize = 256 << 10

// A thousand quiet streams each hold a small buffer. Bulk transfers want a large one.
var smallBuffers, largeBuffers = bufferPool(16 << 10), bufferPool(bulkSize)

// largeReaders take in a whole list at once. An idle connection holds none.
var largeReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bulkSize) }}

func bufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// growSendBuffer lets a whole buffer be written to a unix socket without waiting for its reader. TCP adapts by itself.
func growSendBuffer(conn net.Conn) {
	if socket, ok := conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(2 * bulkSize) // Without it, the transfer is only slower.
	}
}

// head is the start of a request or reply that is being put together.
type head struct{ bytes.Buffer }

var heads = sync.Pool{New: func() any { return new(head) }}

func newHead() *head { return heads.Get().(*head) }

func (h *head) free() {
	if h.Cap() <= LargeRequest { // A stream would hold on to a larger one.
		h.Reset()
		heads.Put(h)
	}
}

func (h *head) add(texts ...string) {
	for _, text := range texts {
		h.WriteString(text)
	}
}

// addHeader leaves out what concerns one connection only. It differs from Header.Write in not sorting.
func (h *head) addHeader(header http.Header) {
	for name, values := range header {
		switch name {
		case "Connection", "Keep-Alive", "Transfer-Encoding", "Upgrade", "Trailer":
			continue
		}
		for _, value := range values {
			if strings.IndexByte(value, '\r') < 0 && strings.IndexByte(value, '\n') < 0 {
				h.add(name, ": ", value, "\r\n")
			}
		}
	}
}

func replyHead(status int, header http.Header) *head {
	h := newHead()
	h.add("HTTP/1.1 ")
	h.Write(strconv.AppendInt(h.AvailableBuffer(), int64(status), 10))
	h.add(" ", http.StatusText(status), "\r\n")
	h.addHeader(header)
	return h
}
