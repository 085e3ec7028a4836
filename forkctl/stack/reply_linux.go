package stack

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// The cell may have replaced its dockerd. Values are counted as well as bytes,
// since each "0," in a list decodes to a struct of hundreds of bytes. A usual
// container has about 60.
const (
	maxReplyBytes  = 32 << 20
	maxReplyValues = 500_000
)

var errReplyTooLarge = errors.New("dockerd's reply is too large")

// boundedTransport wraps each reply itself, since the client's response hooks get only a copy.
type boundedTransport struct{ base http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.base.RoundTrip(request)
	if err == nil {
		reply.Body = &boundedReply{ReadCloser: reply.Body}
	}
	return reply, err
}

type boundedReply struct {
	io.ReadCloser
	bytes, values int
}

func (b *boundedReply) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes += n
	b.values += bytes.Count(p[:n], []byte(","))
	if b.bytes > maxReplyBytes || b.values > maxReplyValues {
		return 0, errReplyTooLarge
	}
	return n, err
}
