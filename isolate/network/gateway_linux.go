package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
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

// GatewayResolver is the resolv.conf of a cell without a link. It has the host's search domains.
func GatewayResolver() string {
	lines := []string{"nameserver " + gatewayDNS.Addr().String()}
	for line := range strings.Lines(HostResolver()) {
		if fields := strings.Fields(line); len(fields) > 1 && (fields[0] == "search" || fields[0] == "domain") {
			lines = append(lines, strings.Join(fields, " "))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// gatewayRules come before Docker's rules, which would otherwise capture a connection to a port that the fork
// publishes. They are not a protection: without them there is no way out at all. DNS queries to any server are
// redirected to the gateway.
var gatewayRules = template.Must(template.New("gateway").Parse(`
	chain divert {
		meta nfproto ipv4 meta l4proto { tcp, udp } th dport 53 dnat ip to {{.DNS}}
		{{- range .Routed}}
		ip daddr {{.}} ip daddr != {{$.DNS.Addr}} meta l4proto tcp dnat ip to {{$.Connections}}
		{{- end}}
	}
	chain from_containers {
		type nat hook prerouting priority dstnat - 10
		ip daddr {{.DNS.Addr}} jump divert
		fib daddr type unicast fib daddr oifname "lo" jump divert
	}
	chain from_cell {
		type nat hook output priority -110
		ip daddr {{.DNS.Addr}} jump divert
		fib daddr type unicast oifname "lo" jump divert
	}
	chain stray {
		{{- if .LogGroup}}
		limit rate 100/second burst 100 packets log group {{.LogGroup}}
		{{- end}}
		meta l4proto tcp reject with tcp reset
		reject with icmp type net-unreachable
	}
	chain stray_from_containers {
		type filter hook forward priority filter - 10
		meta nfproto ipv4 oifname "lo" jump stray
	}
	chain stray_from_cell {
		type filter hook output priority filter - 10
		meta nfproto ipv4 oifname "lo" fib daddr type unicast jump stray
	}
`))

// RouteToGateway leads a fork's DNS, and its TCP for GatewayBlock and for
// addresses, to the gateway. All else that would leave is refused at once.
func RouteToGateway(namespace *os.File, addresses []netip.Addr) error {
	rules := struct {
		DNS, Connections netip.AddrPort
		Routed           []string
		LogGroup         int
	}{gatewayDNS, gatewayConnections, []string{GatewayBlock.String()}, strayGroup}
	for _, address := range addresses {
		if address.Is4() {
			rules.Routed = append(rules.Routed, address.String())
		}
	}
	return thread.InNetwork(namespace, func() error {
		lo, own := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}, gatewayDNS.Addr()
		err := errors.Join(
			netlink.AddrReplace(lo, &netlink.Addr{IPNet: ipNet(own, 32)}),
			// The default route leads nowhere. It exists only so that the packets reach the rules.
			netlink.RouteReplace(&netlink.Route{
				LinkIndex: lo.Index, Dst: ipNet(netip.IPv4Unspecified(), 0), Src: own.AsSlice(), Table: unix.RT_TABLE_DEFAULT, Scope: netlink.SCOPE_LINK,
			}),
		)
		if err != nil {
			return fmt.Errorf("route to the gateway: %w", err)
		}
		const table = linkPrefix + "_gateway"
		if loadTable(table, gatewayRules, rules) == nil {
			return nil
		}
		rules.LogGroup = 0 // A kernel may lack the log statement.
		return loadTable(table, gatewayRules, rules)
	})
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
