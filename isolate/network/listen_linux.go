package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// listen opens a port on the host: a *net.TCPListener or a *net.UDPConn.
func listen(protocol string, address netip.AddrPort) (socket io.Closer, bound netip.AddrPort, err error) {
	version := "4"
	if address.Addr().Is6() {
		version = "6"
	}
	switch protocol {
	case "tcp":
		var listener *net.TCPListener
		if listener, err = net.ListenTCP("tcp"+version, net.TCPAddrFromAddrPort(address)); err == nil {
			return listener, listener.Addr().(*net.TCPAddr).AddrPort(), nil
		}
	case "udp":
		var conn *net.UDPConn
		if conn, err = net.ListenUDP("udp"+version, net.UDPAddrFromAddrPort(address)); err == nil {
			return conn, conn.LocalAddr().(*net.UDPAddr).AddrPort(), nil
		}
	default:
		err = errors.New("only tcp and udp ports can be published")
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, bound, fmt.Errorf("port %d/%s is taken on the host: free it, or publish another", address.Port(), protocol)
	}
	return nil, bound, fmt.Errorf("publish %s/%s: %w", address, protocol, err)
}

// closeUnwanted closes and forgets the sockets that serve none of ports.
func closeUnwanted(sockets map[string]*relayedPort, ports []Port) {
	for key, socket := range sockets {
		if !slices.ContainsFunc(ports, func(p Port) bool { return p.Key() == key }) {
			socket.Close()
			delete(sockets, key)
		}
	}
}
