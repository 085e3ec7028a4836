package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// hostLoopback is the address at which a cell with a link reaches a few ports of the host's loopback:
// the resolver's, and those given to ReachHost.
var hostLoopback = netip.AddrFrom4([4]byte{169, 254, 127, 1})

// HostResolver returns the resolv.conf of a cell with an uplink.
func HostResolver() string {
	text, _ := resolverForCells(readResolver())
	return text
}

// readResolver looks past systemd-resolved, as Docker does.
func readResolver() string {
	content, _ := os.ReadFile("/etc/resolv.conf") // A host may have none.
	if strings.Contains(string(content), "127.0.0.53") {
		if upstream, err := os.ReadFile("/run/systemd/resolve/resolv.conf"); err == nil {
			return string(upstream)
		}
	}
	return string(content)
}

// resolverForCells puts hostLoopback in place of the first name server on the host's loopback, which
// it returns, and leaves out any others there. A server on ::1 is taken to be on 127.0.0.1 too.
func resolverForCells(hosts string) (text string, local netip.Addr) {
	var lines []string
	for line := range strings.Lines(hosts) {
		var server netip.Addr
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			server, _ = netip.ParseAddr(fields[1]) // An invalid one is no loopback.
		}
		switch {
		case !server.IsLoopback():
			lines = append(lines, line)
		case !local.IsValid():
			if local = server; !server.Is4() {
				local = loopback
			}
			lines = append(lines, "nameserver "+hostLoopback.String()+"\n")
		}
	}
	return strings.Join(lines, ""), local
}

// ReachHost makes these TCP and UDP ports of the cell's 127.0.0.1 lead to the host's, each for as long as
// nothing in the cell listens on it. On plain Docker the two are one, and either may have the service.
func (u *Uplink) ReachHost(ports []uint16) error {
	u.loading.Lock()
	defer u.loading.Unlock()
	if ports = slices.Compact(slices.Sorted(slices.Values(ports))); slices.Equal(ports, u.hostPorts) {
		return nil
	}
	u.hostPorts = ports
	return u.load(u.loaded.Forwards)
}

// followListeners notices that a port of ReachHost has gained or lost its listener in the cell.
func (u *Uplink) followListeners() error {
	u.loading.Lock()
	defer u.loading.Unlock()
	if len(u.hostPorts) == 0 {
		return nil
	}
	return u.load(u.loaded.Forwards)
}

// unusedInCell returns those of the ports on which nothing in the namespace listens.
func unusedInCell(namespace *os.File, ports []uint16) (unused []uint16, _ error) {
	if len(ports) == 0 {
		return nil, nil
	}
	unused = slices.Clone(ports)
	err := thread.InNetwork(namespace, func() error {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			streams, err := netlink.SocketDiagTCP(family)
			datagrams, udpErr := netlink.SocketDiagUDP(family)
			if err := errors.Join(err, udpErr); err != nil && family == unix.AF_INET { // A kernel may lack IPv6.
				return err
			}
			for _, socket := range slices.Concat(streams, datagrams) {
				if socket.ID.DestinationPort == 0 {
					unused = slices.DeleteFunc(unused, func(port uint16) bool { return port == socket.ID.SourcePort })
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the cell's sockets: %w", err)
	}
	return unused, nil
}
