package egress

import "net/netip"

// The classes of address. A fork reaches all but public ones only if an operator names them.
const (
	classPublic    = "public"
	classLoopback  = "loopback"
	classLinkLocal = "link-local"
	classPrivate   = "private"
	classReserved  = "reserved"
	classHost      = "host"
	classRepo      = "repo"
)

var (
	// globalIPv6 is the range of allocated global addresses. The ranges that embed an IPv4 address lie outside it.
	globalIPv6 = netip.MustParsePrefix("2000::/3")

	specialRanges = map[netip.Prefix]string{
		netip.MustParsePrefix("100.64.0.0/10"):    classPrivate, // Carriers' NAT, and mesh VPNs.
		netip.MustParsePrefix("168.63.129.16/32"): classPrivate, // Azure's services for its guests.
		netip.MustParsePrefix("0.0.0.0/8"):        classReserved,
		netip.MustParsePrefix("192.0.0.0/24"):     classReserved,
		netip.MustParsePrefix("198.18.0.0/15"):    classReserved,
		netip.MustParsePrefix("240.0.0.0/4"):      classReserved,
		netip.MustParsePrefix("2001::/32"):        classReserved, // Teredo.
		netip.MustParsePrefix("2002::/16"):        classReserved, // 6to4.
	}
)

func (h *Host) classify(address netip.Addr) string {
	address = address.Unmap().WithZone("")
	switch {
	case h.Repos.Contains(address):
		return classRepo
	case address.IsLoopback():
		return classLoopback
	case address.IsLinkLocalUnicast():
		return classLinkLocal
	case address.IsPrivate():
		return classPrivate
	case !address.IsGlobalUnicast(), address.Is6() && !globalIPv6.Contains(address):
		return classReserved
	}
	for prefix, class := range specialRanges {
		if prefix.Contains(address) {
			return class
		}
	}
	if h.Owns(address) {
		return classHost
	}
	return classPublic
}
