package egress

import (
	"hash/crc32"
	"net/netip"
	"sync"
)

// maxNames bounds the names that a fork can make the gateway remember.
const maxNames = 4096

// names gives each name an address in a /16 that is valid only in one fork. The address is derived from the name, so a
// client that caches one for too long reaches the same host or none.
type names struct {
	block netip.Prefix

	mu        sync.Mutex
	addresses map[string]netip.Addr
	hosts     map[netip.Addr]string
	// order is oldest first.
	order []string
}

func newNames(block netip.Prefix) *names {
	return &names{block: block, addresses: map[string]netip.Addr{}, hosts: map[netip.Addr]string{}}
}

func (n *names) addressOf(host string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address, known := n.addresses[host]; known {
		return address
	}
	if len(n.order) == maxNames {
		delete(n.hosts, n.addresses[n.order[0]])
		delete(n.addresses, n.order[0])
		n.order = n.order[1:]
	}
	bytes := n.block.Addr().As4()
	for number := crc32.ChecksumIEEE([]byte(host)); ; number++ {
		bytes[2], bytes[3] = byte(number>>8), byte(number)
		// The first 256 are the gateway's own.
		if address := netip.AddrFrom4(bytes); bytes[2] != 0 && n.hosts[address] == "" {
			n.addresses[host], n.hosts[address], n.order = address, host, append(n.order, host)
			return address
		}
	}
}

// hostAt returns the name that address stands for, or else the address as text.
func (n *names) hostAt(address netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if host, known := n.hosts[address]; known {
		return host
	}
	return address.String()
}
