package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

const (
	linkPrefix = "bulkhead"
	cellLink   = "eth0"
	// Each slot has a /28: the host, the cell, and then one transit address
	// for each host address that ports are published on.
	slotBits     = 28
	firstTransit = 4
	maxTransits  = 1<<(32-slotBits) - firstTransit
)

// Link is the addressing of one grand's veth.
type Link struct {
	// Subnet is the /16 that all links share.
	Subnet netip.Prefix
	Slot   int
}

func (l Link) name() string { return fmt.Sprintf("%s%d", linkPrefix, l.Slot) }

func (l Link) address(offset int) netip.Addr {
	bytes := l.Subnet.Addr().As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+uint32(l.Slot<<(32-slotBits)+offset))
	return netip.AddrFrom4(bytes)
}

func (l Link) host() netip.Addr { return l.address(1) }
func (l Link) cell() netip.Addr { return l.address(2) }

// Connect gives the namespace its veth. After an error, call Disconnect.
func (l Link) Connect(namespace *os.File) error {
	// The rules come first, so that the link is never open without them.
	if err := l.loadHostRules(nil); err != nil {
		return err
	}
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: cellLink, PeerTxQLen: -1}
	veth.Name = l.name()
	err := thread.WithFD(namespace, func(fd int) error {
		veth.PeerNamespace = netlink.NsFd(fd)
		return netlink.LinkAdd(veth)
	})
	if err != nil {
		return fmt.Errorf("make the link %s: %w", l.name(), err)
	}
	return errors.Join(
		raise(l.name(), l.host(), ipNet(l.address(0), slotBits), l.cell()),
		thread.InNetwork(namespace, func() error { return raise(cellLink, l.cell(), nil, l.host()) }),
		ipv4.startForwarding(),
		l.connect6(namespace),
	)
}

// raise brings up one end of a veth, with a route through the other.
func raise(name string, address netip.Addr, destination *net.IPNet, peer netip.Addr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	err = errors.Join(
		// Ports published on loopback cross the link. The guard chain keeps the
		// cell from using this to reach the host's loopback.
		setSysctl("net.ipv4.conf."+name+".route_localnet", "1"),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address, 30)}),
		netlink.LinkSetUp(link),
		netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: destination, Gw: peer.AsSlice()}),
	)
	if err != nil {
		return fmt.Errorf("set up the link %s: %w", name, err)
	}
	return nil
}

func ipNet(address netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, 32)}
}

// Disconnect removes whatever exists of the link and its rules.
func (l Link) Disconnect() error {
	if link, err := netlink.LinkByName(l.name()); err == nil {
		if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("remove the link %s: %w", l.name(), err)
		}
	}
	return errors.Join(dropTable(l.name()), stopForwardingIfUnused())
}

// Uplink publishes a grand's ports where it asked for them.
type Uplink struct {
	link      Link
	namespace *os.File
	// reserved holds each port open, or the kernel's forwarding would take a port
	// from another program. It relays what the kernel does not forward: IPv6 at
	// ::1, at a named address or without IPv6 on the link, and a connection that
	// comes just before the rules do.
	reserved    map[string]io.Closer
	stopKeeping func()

	loading sync.Mutex
	loaded  []forward
	// current is false until the kernel's rules are known to match loaded.
	current bool
}

// NewUplink publishes over a link that is connected already.
func NewUplink(link Link, namespace *os.File) *Uplink {
	u := &Uplink{link: link, namespace: namespace}
	u.stopKeeping = u.keepRules()
	return u
}

// Publish implements Publisher.
func (u *Uplink) Publish(ports []Port) ([]Mapping, error) {
	closeUnwanted(u.reserved, ports)
	var mappings []Mapping
	var forwards []forward
	var transits []netip.Addr
	reserved := map[string]io.Closer{}
	for _, port := range ports {
		holder, err := u.reserve(port)
		if err == nil {
			reserved[port.Key()] = holder
			var route forward
			if route, err = u.link.route(port, &transits); err == nil && route.Via.IsValid() {
				forwards = append(forwards, route)
			}
		}
		mappings = append(mappings, Mapping{Port: port, Host: port.Published, Err: err})
	}
	u.reserved = reserved
	return mappings, u.load(forwards)
}

func (u *Uplink) reserve(port Port) (io.Closer, error) {
	if holder, ok := u.reserved[port.Key()]; ok {
		if relayed, is := holder.(*relayedPort); is {
			relayed.target.Store(new(port.target()))
		}
		return holder, nil
	}
	holder, host, err := listen(port.Protocol, port.Published)
	if err == nil {
		holder = startRelay(u.namespace, holder, host, port.target())
	}
	return holder, err
}

func (l Link) route(port Port, transits *[]netip.Addr) (forward, error) {
	route := forward{Protocol: port.Protocol, Port: port.Published.Port(), Via: l.cell()}
	address := port.Published.Addr()
	if address.Is6() {
		if route.Via = l.cell6(); !address.IsUnspecified() || !l.routes6() {
			return forward{}, nil
		}
	}
	if address.IsUnspecified() {
		return route, nil
	}
	if !slices.Contains(*transits, address) {
		if len(*transits) == maxTransits {
			return route, fmt.Errorf("a repo can publish on at most %d different host addresses", maxTransits)
		}
		*transits = append(*transits, address)
	}
	route.Address, route.Target = address, port.target()
	route.Via = l.address(firstTransit + slices.Index(*transits, address))
	return route, nil
}

func (u *Uplink) load(forwards []forward) error {
	u.loading.Lock()
	defer u.loading.Unlock()
	if u.current && slices.Equal(forwards, u.loaded) {
		return nil
	}
	err := errors.Join(
		thread.InNetwork(u.namespace, func() error { return loadCellRules(forwards) }),
		u.link.loadHostRules(forwards),
	)
	for _, route := range forwards {
		if route.Protocol == "udp" && !slices.Contains(u.loaded, route) {
			err = errors.Join(err, forgetFlows(route))
		}
	}
	u.loaded, u.current = forwards, err == nil
	return err
}

// forgetFlows lets UDP clients that kept sending while a port was closed reach it now.
func forgetFlows(route forward) error {
	family := netlink.InetFamily(unix.AF_INET)
	if route.Via.Is6() {
		family = unix.AF_INET6
	}
	var filter netlink.ConntrackFilter
	if err := errors.Join(filter.AddProtocol(unix.IPPROTO_UDP), filter.AddPort(netlink.ConntrackOrigDstPort, route.Port)); err != nil {
		return err
	}
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, &filter)
	return err
}

// Close implements Publisher.
func (u *Uplink) Close() {
	u.stopKeeping()
	closeUnwanted(u.reserved, nil)
}
