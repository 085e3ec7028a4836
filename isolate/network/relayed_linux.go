package network

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/internal/share"
	"bulkhead/isolate/thread"
)

const (
	dialTimeout = 5 * time.Second
	udpIdle     = 2 * time.Minute
	maxDatagram = 1 << 16

	maxFlowsPerPort = 2048
	// maxDials is for all ports of a cell, as each dial holds a thread.
	maxDials        = 64
	maxDialsPerPort = 16
)

// Admit says whether a client may use the port that it reached at host.
type Admit func(protocol string, client, host netip.AddrPort) bool

// Anyone is the Admit of a port that is published as Docker would.
func Anyone(string, netip.AddrPort, netip.AddrPort) bool { return true }

// relayTarget is the cell that ports are relayed to, with what they may use together.
type relayTarget struct {
	namespace   *os.File
	descriptors share.Share
	dialling    chan struct{}
	admit       Admit
}

func newRelayTarget(namespace *os.File, descriptors share.Share, admit Admit) relayTarget {
	return relayTarget{namespace, descriptors, make(chan struct{}, maxDials), admit}
}

// startRelay passes what arrives at socket to target, in the cell.
func startRelay(cell relayTarget, socket io.Closer, host, target netip.AddrPort) *relayedPort {
	open := &relayedPort{cell: cell, host: host, dialling: make(chan struct{}, maxDialsPerPort)}
	open.target.Store(&target)
	open.ctx, open.cancel = context.WithCancel(context.Background())
	open.socket = socket
	switch socket := socket.(type) {
	case *net.TCPListener:
		go open.serveTCP(socket)
	case *net.UDPConn:
		go open.serveUDP(socket)
	}
	return open
}

type relayedPort struct {
	cell     relayTarget
	host     netip.AddrPort
	target   atomic.Pointer[netip.AddrPort]
	socket   io.Closer
	dialling chan struct{}
	flows    atomic.Int32
	ctx      context.Context // Ends the open connections.
	cancel   context.CancelFunc
}

func (p *relayedPort) Close() error {
	p.cancel()
	return p.socket.Close()
}

func (p *relayedPort) dial(protocol string) (net.Conn, error) {
	for _, slots := range []chan struct{}{p.dialling, p.cell.dialling} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-p.ctx.Done():
			return nil, p.ctx.Err()
		}
	}
	return Dial(p.ctx, p.cell.namespace, protocol, *p.target.Load())
}

// Dial connects to an address within a network namespace, and holds a thread meanwhile.
func Dial(ctx context.Context, namespace *os.File, protocol string, address netip.AddrPort) (conn net.Conn, err error) {
	err = thread.InNetwork(namespace, func() error {
		// One literal address, so the socket is opened on this very thread.
		conn, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, protocol, address.String())
		return err
	})
	return conn, err
}

func (p *relayedPort) serveTCP(listener *net.TCPListener) {
	for client := range share.Connections(listener.AcceptTCP) {
		if end, ok := p.beginFlow(); ok {
			go func() {
				defer end()
				p.splice(client)
			}()
		} else {
			client.Close()
		}
	}
}

func (p *relayedPort) beginFlow() (end func(), ok bool) {
	if p.flows.Load() >= maxFlowsPerPort {
		return nil, false
	}
	release, ok := p.cell.descriptors.Take(share.Connection)
	if !ok {
		return nil, false
	}
	p.flows.Add(1)
	return func() { p.flows.Add(-1); release() }, true
}

func (p *relayedPort) splice(client *net.TCPConn) {
	defer client.Close()
	if !p.cell.admit("tcp", client.RemoteAddr().(*net.TCPAddr).AddrPort(), p.host) {
		return
	}
	conn, err := p.dial("tcp")
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	hangUp := func() { client.Close(); server.Close() }
	defer hangUp()
	defer context.AfterFunc(p.ctx, hangUp)()
	pipe := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			hangUp()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { pipe(server, client) })
	pipe(client, server)
	both.Wait()
}

func (p *relayedPort) serveUDP(outer *net.UDPConn) {
	var flows sync.Map // Client address to its net.Conn in the cell.
	datagram := make([]byte, maxDatagram)
	for {
		n, client, err := outer.ReadFromUDPAddrPort(datagram)
		if err != nil {
			return
		}
		// Each datagram, since another user may have the client's port by now.
		if !p.cell.admit("udp", client, p.host) {
			continue
		}
		flow, ok := flows.Load(client)
		if !ok {
			end, ok := p.beginFlow()
			if !ok {
				continue
			}
			inner, err := p.dial("udp")
			if err != nil {
				end()
				continue
			}
			flow = inner
			flows.Store(client, inner)
			go func() {
				p.returnDatagrams(outer, client, inner)
				flows.Delete(client)
				end()
			}()
		}
		_, _ = flow.(net.Conn).Write(datagram[:n]) // UDP may lose it.
	}
}

func (p *relayedPort) returnDatagrams(outer *net.UDPConn, client netip.AddrPort, inner net.Conn) {
	defer inner.Close()
	defer context.AfterFunc(p.ctx, func() { inner.Close() })()
	datagram := make([]byte, maxDatagram)
	for inner.SetReadDeadline(time.Now().Add(udpIdle)) == nil {
		n, err := inner.Read(datagram)
		if err != nil {
			return
		}
		_, _ = outer.WriteToUDPAddrPort(datagram[:n], client) // UDP may lose it.
	}
}
