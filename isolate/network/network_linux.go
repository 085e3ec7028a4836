// Package network connects a cell to the host, or keeps it apart.
//
// A grand has an Uplink: a veth, over which the kernel forwards its traffic
// with no process on the path. A fork has no link at all; its ports are
// relayed from the host's loopback by a Relay.
package network

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"

	"bulkhead/isolate/thread"
)

// Port is one port that a container publishes.
type Port struct {
	Container string
	// Protocol is "tcp" or "udp".
	Protocol string
	// Published is the address that the container asked for.
	Published netip.AddrPort
	// Private is the container's own address and port.
	Private netip.AddrPort
}

// Key identifies the port across restarts of its container.
func (p Port) Key() string { return p.Published.String() + "/" + p.Protocol }

// target is where the port answers within the cell. Docker cannot publish on
// one of the host's own addresses there, since the cell does not have it.
func (p Port) target() netip.AddrPort {
	switch address := p.Published.Addr(); {
	case address == netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), p.Published.Port())
	case address.IsUnspecified():
		return netip.AddrPortFrom(loopback, p.Published.Port())
	case address.IsLoopback():
		return p.Published
	default:
		return p.Private
	}
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Mapping says where a Port can be reached on the host, or why it cannot.
type Mapping struct {
	Port
	Host netip.AddrPort
	Err  error
}

// Publisher makes a cell's ports reachable on the host.
type Publisher interface {
	// Publish replaces the set of reachable ports.
	Publish(ports []Port) ([]Mapping, error)
	// Close lets go of what this process holds. It changes nothing in the kernel's forwarding.
	Close()
}

// Prepare readies a new cell's network namespace. Docker takes unnamed ports
// from the start of the ephemeral range, so each lineage gets another start:
// two grands would otherwise ask the host for the same ones.
func Prepare(namespace *os.File, lineageSlot int) error {
	loadBridgeFilter()
	return thread.InNetwork(namespace, func() error {
		return errors.Join(
			netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
			setSysctl("net.ipv4.ip_forward", "1"),
			setSysctl("net.ipv4.ip_nonlocal_bind", "1"),
			unlessAbsent(setSysctl("net.ipv6.ip_nonlocal_bind", "1")),
			setSysctl("net.ipv4.ip_unprivileged_port_start", "0"),
			setSysctl("net.ipv4.ip_local_port_range", fmt.Sprintf("%d 60999", 32768+lineageSlot%64*256)),
		)
	})
}

// loadBridgeFilter loads br_netfilter, which a cell's dockerd cannot. Docker needs it for a network with icc=false,
// and says so when one is made. The host's own bridges stay unfiltered, as they were without the module.
var loadBridgeFilter = sync.OnceFunc(func() {
	const prefix = "net.bridge.bridge-nf-call-"
	if _, err := os.Stat(sysctlPath(prefix + "iptables")); err == nil {
		return
	}
	err := exec.Command("modprobe", "br_netfilter").Run()
	if err == nil {
		err = errors.Join(setSysctl(prefix+"iptables", "0"), setSysctl(prefix+"ip6tables", "0"), setSysctl(prefix+"arptables", "0"))
	}
	if err != nil {
		slog.Warn("load br_netfilter", "error", err)
	}
})

func sysctlPath(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }

func setSysctl(name, value string) error {
	return os.WriteFile(sysctlPath(name), []byte(value), 0)
}
