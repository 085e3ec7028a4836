// Package session is the protocol between the daemon and a holder, the first process of a
// sandbox that outlives its client and the daemon.
//
// A holder that an earlier release started must be understood by every later daemon, so messages may
// be added but never changed. Each is one packet on a SOCK_SEQPACKET socket: its Kind, then its data.
// A connection begins with the daemon's Attach or Query.
package session

import (
	"encoding/binary"
	"net"
	"slices"
)

// Network is the kind of a holder's socket, for package net.
const Network = "unixpacket"

// MaxData is the most that a message carries.
const MaxData = 32 << 10

// Kind says what a Message is.
type Kind byte

// What the daemon sends.
const (
	// Attach takes the streams from whoever has them. It has the client's Size, if that has a terminal.
	Attach Kind = 'a'
	// Query is answered by Running or Exited.
	Query    Kind = 'q'
	Input    Kind = 'i'
	InputEnd Kind = 'z'
	Resize   Kind = 's'
)

// What a holder sends.
const (
	Stdout Kind = '1'
	Stderr Kind = '2'
	// Lost has the Number of bytes that were dropped while nobody was attached.
	Lost Kind = 'l'
	// Running follows the output from before an Attach.
	Running Kind = 'r'
	// Exited follows all output, and has the exit code as its Number.
	Exited Kind = 'x'
)

// Message is one packet.
type Message struct {
	Kind Kind
	Data []byte
}

// Size is a terminal's size in characters.
type Size struct{ Rows, Columns uint16 }

// WithNumber returns a message that carries n.
func WithNumber(kind Kind, n int) Message {
	return Message{kind, binary.AppendVarint(nil, int64(n))}
}

// Number is what WithNumber was given.
func (m Message) Number() int {
	n, _ := binary.Varint(m.Data)
	return int(n)
}

// WithSize returns a message that carries size, which may be nil.
func WithSize(kind Kind, size *Size) Message {
	if size == nil {
		return Message{Kind: kind}
	}
	return WithNumber(kind, int(size.Rows)<<16|int(size.Columns))
}

// Size is what WithSize was given.
func (m Message) Size() *Size {
	if len(m.Data) == 0 {
		return nil
	}
	return &Size{uint16(m.Number() >> 16), uint16(m.Number())}
}

// Conn is either end of a connection.
type Conn struct {
	*net.UnixConn
	packet [1 + MaxData]byte
}

// Send splits data that is too long for one message.
func (c *Conn) Send(m Message) error {
	for {
		part := m.Data[:min(len(m.Data), MaxData)]
		_, err := c.Write(slices.Concat([]byte{byte(m.Kind)}, part))
		if m.Data = m.Data[len(part):]; err != nil || len(m.Data) == 0 {
			return err
		}
	}
}

// Receive returns the next message, whose data is valid until the next call.
func (c *Conn) Receive() (Message, error) {
	n, err := c.Read(c.packet[:])
	if err != nil {
		return Message{}, err
	}
	return Message{Kind(c.packet[0]), c.packet[1:n]}, nil
}
