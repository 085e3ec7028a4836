package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"text/template"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// GatewayBlock holds the addresses that stand for names in a fork. The first is the gateway's own.
var GatewayBlock = netip.MustParsePrefix("198.18.0.0/16")

// The gateway's sockets are on ports that nobody publishes, so that a fork can still publish 53 or 443.
var (
	gatewayConnections = netip.AddrPortFrom(GatewayBlock.Addr().Next(), 1)
	gatewayDNS         = netip.AddrPortFrom(GatewayBlock.Addr().Next(), 2)
)

// GatewayResolver is the resolv.conf of a cell without a link.
var GatewayResolver = "nameserver " + gatewayDNS.Addr().String() + "\n"

// gatewayRules come before Docker's, which would take a connection to a port
// that the fork publishes. They protect nothing: without them there is no way out at all.
// A container that names a name server of its own gets the gateway's too.
var gatewayRules = template.Must(template.New("gateway").Parse(`
	chain divert {
		ip daddr {{.DNS.Addr}} meta l4proto { tcp, udp } th dport 53 dnat ip to {{.DNS}}
		ip daddr {{.DNS.Addr}} return
		{{- range .Routed}}
		ip daddr {{.}} meta l4proto tcp dnat ip to {{$.Connections}}
		{{- end}}
	}
	chain from_containers {
		type nat hook prerouting priority dstnat - 10
		jump divert
		meta nfproto ipv4 meta l4proto { tcp, udp } th dport 53 fib daddr type unicast fib daddr oif missing dnat ip to {{.DNS}}
	}
	chain from_cell {
		type nat hook output priority -110
		jump divert
	}
	chain only_tcp {
		type filter hook input priority filter
		ip daddr {{.DNS.Addr}} return
		{{- range .Routed}}
		ip daddr {{.}} reject
		{{- end}}
	}
`))

// RouteToGateway leads a fork's DNS and its TCP for GatewayBlock to the
// gateway, and that for addresses in place of those before. Nothing else has a route.
func RouteToGateway(namespace *os.File, before, addresses []netip.Addr) error {
	routed := append(routable(addresses), GatewayBlock)
	return thread.InNetwork(namespace, func() error {
		const loopbackIndex = 1
		own := gatewayDNS.Addr()
		route := func(to netip.Prefix) *netlink.Route {
			return &netlink.Route{
				LinkIndex: loopbackIndex, Dst: ipNet(to.Addr(), to.Bits()), Src: own.AsSlice(),
				Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
			}
		}
		err := netlink.AddrReplace(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}, &netlink.Addr{IPNet: ipNet(own, 32)})
		for _, to := range routable(before) {
			if !slices.Contains(routed, to) {
				_ = netlink.RouteDel(route(to)) // The fork may have removed it.
			}
		}
		for _, to := range routed {
			err = errors.Join(err, netlink.RouteReplace(route(to)))
		}
		if err != nil {
			return fmt.Errorf("route to the gateway: %w", err)
		}
		return loadTable(linkPrefix+"_gateway", gatewayRules, struct {
			DNS, Connections netip.AddrPort
			Routed           []netip.Prefix
		}{gatewayDNS, gatewayConnections, routed})
	})
}

// routable leaves out the addresses that mean something else in a fork.
func routable(addresses []netip.Addr) (prefixes []netip.Prefix) {
	for _, address := range addresses {
		if address.Is4() && address.IsGlobalUnicast() && !GatewayBlock.Contains(address) {
			prefixes = append(prefixes, netip.PrefixFrom(address, 32))
		}
	}
	return prefixes
}

// ListenAsGateway opens the gateway's sockets in a fork's namespace.
func ListenAsGateway(namespace *os.File) (connections, dnsStream *net.TCPListener, dns *net.UDPConn, err error) {
	err = thread.InNetwork(namespace, func() error {
		var errs [3]error
		connections, errs[0] = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(gatewayConnections))
		dnsStream, errs[1] = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(gatewayDNS))
		dns, errs[2] = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(gatewayDNS))
		return errors.Join(errs[:]...)
	})
	if err != nil {
		connections.Close()
		dnsStream.Close()
		if dns != nil {
			dns.Close()
		}
		return nil, nil, nil, fmt.Errorf("listen as the gateway: %w", err)
	}
	return connections, dnsStream, dns, nil
}

// OriginalDestination returns where a connection to the gateway was headed. The fork can make it anything.
func OriginalDestination(conn *net.TCPConn) (destination netip.AddrPort, err error) {
	err = thread.WithFD(conn, func(fd int) error {
		// The one getsockopt whose result has room for a sockaddr_in.
		raw, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
		if err == nil {
			destination = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw.Multiaddr[4:8])), binary.BigEndian.Uint16(raw.Multiaddr[2:4]))
		}
		return err
	})
	return destination, err
}

// IsHostAddress reports whether the host would deliver to itself what is sent
// to address. If the kernel does not say, it counts as the host's.
func IsHostAddress(address netip.Addr) bool {
	routes, err := netlink.RouteGet(address.AsSlice())
	if errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) {
		return false
	}
	return err != nil || slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type != unix.RTN_UNICAST })
}
