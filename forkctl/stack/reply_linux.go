package stack

import (
	"bytes"
	"errors"
	"io"
)

// The cell may have replaced its dockerd. Values are counted as well as bytes,
// since each "0," in a list decodes to a struct of hundreds of bytes. A usual
// container has about 60.
const (
	maxReplyBytes  = 32 << 20
	maxReplyValues = 500_000
)

var errReplyTooLarge = errors.New("dockerd's reply is too large")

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
