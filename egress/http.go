package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	maxHeader     = 64 << 10
	maxStreams    = 100
	receiveWindow = 512 << 10
	idleLimit     = 2 * time.Minute
	// maxServerConnections is for one client that speaks HTTP/2 to a server that does not.
	maxServerConnections = 16
)

// quiet discards the HTTP server's errors, so that a fork cannot write to the daemon's log.
var quiet = stdlog.New(io.Discard, "", 0)

// serveHTTP checks each request on the connection, and terminates its TLS if it has any. server, if not nil, is a
// connection that was already dialled for it.
func (c *connection) serveHTTP(greeting greeting, server net.Conn) error {
	var client net.Conn = &metered{Conn: c.client, from: io.MultiReader(bytes.NewReader(c.pending(greeting.read)), c.client), c: c}
	if greeting.protocol == overTLS {
		certificate, err := c.fork.Authority.certificateFor(c.to.Host)
		if err != nil {
			return err
		}
		secured := tls.Server(client, &tls.Config{
			Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		})
		limited, cancel := context.WithTimeout(c.ctx, greetingTimeout)
		defer cancel()
		if err := secured.HandshakeContext(limited); err != nil {
			c.countFailure(c.to, "the client broke off TLS; it may not trust the fork's CA: "+err.Error())
			return nil
		}
		client = secured
	}
	transport := c.newTransport(greeting.protocol, server)
	defer transport.CloseIdleConnections()
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	web := http.Server{
		Handler:   &exchange{connection: c, transport: transport, secure: greeting.protocol == overTLS},
		Protocols: &protocols, ErrorLog: quiet, BaseContext: func(net.Listener) context.Context { return c.ctx },
		MaxHeaderBytes: maxHeader, ReadHeaderTimeout: greetingTimeout, IdleTimeout: idleLimit,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerConnection: receiveWindow / 2, MaxReadFrameSize: 16 << 10},
	}
	_ = web.Serve(&oneConnection{conn: client, done: c.ctx.Done()}) // It ends with the connection.
	return nil
}

// newTransport serves one connection, so nothing that it dials is shared with another.
func (c *connection) newTransport(protocol protocol, server net.Conn) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(protocol != plainHTTP2)
	protocols.SetHTTP2(protocol == overTLS)
	protocols.SetUnencryptedHTTP2(protocol == plainHTTP2)
	var used atomic.Bool
	return &http.Transport{
		Protocols: &protocols, DisableCompression: true, MaxResponseHeaderBytes: maxHeader, IdleConnTimeout: idleLimit,
		TLSClientConfig: &tls.Config{RootCAs: c.host.Roots}, TLSHandshakeTimeout: greetingTimeout, MaxConnsPerHost: maxServerConnections,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: receiveWindow},
		DialContext: func(_ context.Context, _, hostAndPort string) (net.Conn, error) {
			if server != nil && !used.Swap(true) {
				return server, nil
			}
			host, port, _ := net.SplitHostPort(hostAndPort) // The transport joined them.
			number, _ := strconv.Atoi(port)
			to := Rule{canonical(host), number}
			if decision := c.decide(c.ctx, c.describe(opResolve, to)); !decision.Allowed {
				return nil, &blockedError{decision}
			}
			conn, err := c.dial(c.ctx, to)
			if err != nil {
				return nil, err
			}
			return &boundConn{conn, context.AfterFunc(c.ctx, func() { conn.Close() })}, nil
		},
	}
}

// boundConn is a connection to a server that is closed when the client's connection ends.
type boundConn struct {
	net.Conn
	untie func() bool
}

func (t *boundConn) Close() error {
	t.untie()
	return t.Conn.Close()
}

// metered is the client's side of HTTP. Its bytes count once a request has been allowed.
type metered struct {
	net.Conn
	from           io.Reader
	c              *connection
	sent, received atomic.Int64
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.sent.Add(int64(n))
	m.report()
	return n, err
}

func (m *metered) Write(p []byte) (int, error) {
	m.received.Add(int64(len(p)))
	m.report()
	return m.Conn.Write(p)
}

func (m *metered) report() {
	if row := m.c.row.Load(); row != nil {
		m.c.log.addBytes(&row.Sent, m.sent.Swap(0))
		m.c.log.addBytes(&row.Received, m.received.Swap(0))
	}
}

func (m *metered) Close() error {
	defer m.c.cancel()
	return m.Conn.Close()
}

// oneConnection is a listener that has one connection to give.
type oneConnection struct {
	conn  net.Conn
	given bool
	done  <-chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if !l.given {
		l.given = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
