package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"time"
)

const (
	// greetingTimeout is how long a client may take to say which server it wants.
	greetingTimeout = 30 * time.Second
	// partialLineTimeout is how long text without a line ending is held back from a server.
	partialLineTimeout = 100 * time.Millisecond
	maxFirstLine       = 16 << 10
	maxHello           = 64 << 10
	tlsHandshake       = 0x16
)

type protocol int

const (
	undecided protocol = iota
	silent
	other
	overTLS
	plainHTTP
	plainHTTP2
)

// greeting is what a client sent first. read holds the bytes that were read from it and not yet passed on.
type greeting struct {
	protocol protocol
	read     []byte
}

// requestStart matches whatever the most lenient server might take for the start of a request.
var requestStart = regexp.MustCompile(`^\s*([A-Za-z_-]*(\s|$)|[!-~]+\s+\S+\s+HTTP/)`)

func protocolOf(start []byte) protocol {
	if len(start) > 0 && start[0] == tlsHandshake {
		return overTLS
	}
	if !requestStart.Match(start) {
		return other
	}
	switch line, _, whole := bytes.Cut(bytes.TrimSpace(append(slices.Clip(start), '.')), []byte("\n")); {
	case !whole:
		return undecided
	case bytes.HasPrefix(line, []byte("PRI * HTTP/2")):
		return plainHTTP2
	case bytes.Contains(bytes.ToUpper(line), []byte("HTTP/")):
		return plainHTTP
	default:
		return other
	}
}

// sniff reads until it knows the client's protocol, and checks the server name if that is TLS. If a server is already
// connected and the client pauses, the server gets the bytes so far even though they may still turn out to be HTTP,
// because the client may be waiting for an answer.
func (c *connection) sniff(server io.Writer) (greeting, error) {
	defer func() { _ = c.client.SetReadDeadline(time.Time{}) }() // It may be closed.
	var passed []byte
	for limit := time.Now().Add(greetingTimeout); ; {
		start := c.pending(slices.Clip(passed))
		switch found := protocolOf(start); {
		case found == overTLS:
			return c.readHello()
		case found == other, found != undecided && len(passed) == 0:
			return greeting{protocol: found}, nil
		case found != undecided, len(start) >= maxFirstLine:
			return greeting{}, &blockedError{refusal("protocol", "the first line of a request must come at once, in at most %d bytes", maxFirstLine)}
		}
		held := c.ahead.Buffered()
		if server != nil && held > 0 {
			limit = time.Now().Add(partialLineTimeout)
		} else if server != nil {
			limit = time.Time{}
		}
		_ = c.client.SetReadDeadline(limit) // If it is closed the read fails.
		if _, err := c.ahead.Peek(held + 1); server != nil && errors.Is(err, os.ErrDeadlineExceeded) {
			if _, err := io.CopyN(server, c.ahead, int64(held)); err != nil {
				return greeting{}, err
			}
			passed = start
		} else if err != nil {
			return greeting{protocol: silent}, nil //nolint:nilerr // It has left, or never spoke.
		}
	}
}

// readHello has crypto/tls parse a ClientHello, however it is split into records.
func (c *connection) readHello() (greeting, error) {
	var read bytes.Buffer
	var named string
	_ = c.client.SetReadDeadline(time.Now().Add(greetingTimeout)) // If it is closed the read fails.
	_ = tls.Server(readOnlyConn{c.client, io.TeeReader(io.LimitReader(c.ahead, maxHello), &read)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			named = hello.ServerName
			return nil, errors.ErrUnsupported
		},
	}).Handshake() // It is meant to fail.
	if _, isAddress := c.to.Address(); canonical(named) != c.to.Host && !isAddress {
		return greeting{}, &blockedError{refusal("server-name", "TLS asked for the server %q", named)}
	}
	return greeting{overTLS, read.Bytes()}, nil
}

// readOnlyConn is a connection whose writes go nowhere.
type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (o readOnlyConn) Read(p []byte) (int, error) { return o.from.Read(p) }
func (readOnlyConn) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
