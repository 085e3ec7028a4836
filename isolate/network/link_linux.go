package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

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

// Host returns the address at which the cell reaches the host.
func (l Link) Host() netip.Addr { return l.host() }

func (l Link) host() netip.Addr { return l.address(1) }
func (l Link) cell() netip.Addr { return l.address(2) }

// Connect gives the namespace its veth. After an error, call Disconnect.
func (l Link) Connect(namespace *os.File) error {
	// The rules come first, so that the link is never open without them.
	if err := l.loadHostRules(routes{}); err != nil {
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
