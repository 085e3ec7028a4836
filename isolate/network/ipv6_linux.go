package network

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

// Each slot has a /64 of one unique local prefix, which the host masquerades.
var linkPrefix6 = netip.MustParsePrefix("fd62:756c:6b68::/48")

func (l Link) address6(offset byte) netip.Addr {
	bytes := linkPrefix6.Addr().As16()
	bytes[6], bytes[7], bytes[15] = byte(l.Slot>>8), byte(l.Slot), offset
	return netip.AddrFrom16(bytes)
}

func (l Link) host6() netip.Addr { return l.address6(1) }
func (l Link) cell6() netip.Addr { return l.address6(2) }

// hasAddress6 reports whether the host has a matching IPv6 address. One without IPv6 has none.
func hasAddress6(matches func(netip.Addr) bool) bool {
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V6)
	return slices.ContainsFunc(addresses, func(found netlink.Addr) bool {
		address, _ := netip.AddrFromSlice(found.IP)
		return address.Is6() && !address.Is4In6() && matches(address)
	})
}

// routes6 reports whether the link was given IPv6.
func (l Link) routes6() bool { return hasAddress6(func(a netip.Addr) bool { return a == l.host6() }) }

// connect6 adds IPv6 to the link if the host has an address that others can reach.
func (l Link) connect6(namespace *os.File) error {
	if !hasAddress6(func(a netip.Addr) bool { return a.IsGlobalUnicast() && !linkPrefix6.Contains(a) }) {
		return nil
	}
	err := errors.Join(
		linkUp6(l.name(), l.host6(), netip.Addr{}),
		thread.InNetwork(namespace, func() error { return linkUp6(cellLink, l.cell6(), l.host6()) }),
	)
	if err != nil {
		return fmt.Errorf("give the link %s IPv6: %w", l.name(), err)
	}
	return ipv6.startForwarding()
}

func linkUp6(name string, address, gateway netip.Addr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	add := func(address netip.Addr) error { // Nobody else is on this link, so there is no need to wait and listen.
		return netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(64, 128)}, Flags: unix.IFA_F_NODAD})
	}
	// Forwarding needs a link-local address to find its neighbour from.
	local := netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 15: address.As16()[15]})
	err = errors.Join(setSysctl("net.ipv6.conf."+name+".disable_ipv6", "0"), add(local), add(address))
	if err != nil || !gateway.IsValid() {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: gateway.AsSlice()})
}

// keepAcceptingRA must run before forwarding is turned on, which makes an interface with accept_ra=1 drop its default
// route. The value 2 means the same without that exception, so it can stay afterwards.
func keepAcceptingRA() error {
	links, err := netlink.LinkList()
	for _, link := range slices.DeleteFunc(links, isOurs) {
		path := filepath.Join(sysctlPath("net.ipv6.conf"), link.Attrs().Name, "accept_ra") // The name may have dots.
		if current, _ := os.ReadFile(path); string(current) == "1\n" {
			err = errors.Join(err, unlessAbsent(os.WriteFile(path, []byte("2"), 0)))
		}
	}
	return err
}

// unlessAbsent passes over a setting that a kernel without IPv6, or a link that has gone, lacks.
func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
