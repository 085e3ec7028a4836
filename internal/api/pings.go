package api

import (
	"encoding/binary"
	"errors"
	"io"
)

// From yamux's specification.
const (
	frameHeaderSize = 12
	frameData       = 0
	framePing       = 2
)

var errPing = errors.New("the client sent a ping")

// withoutPings ends a session at its first ping. Our clients send none, and
// yamux starts a goroutine for each, which anyone could use to fill the daemon's memory.
type withoutPings struct {
	io.Reader
	header []byte
	// body is how much of the present frame's data is still to come.
	body int
}

func (c *withoutPings) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(c.body, len(rest))
		c.body, rest = c.body-skipped, rest[skipped:]
		taken := min(frameHeaderSize-len(c.header), len(rest))
		c.header, rest = append(c.header, rest[:taken]...), rest[taken:]
		if len(c.header) < frameHeaderSize {
			continue
		}
		switch c.header[1] {
		case framePing:
			return 0, errPing
		case frameData:
			c.body = int(binary.BigEndian.Uint32(c.header[8:]))
		}
		c.header = c.header[:0]
	}
	return n, err
}
