package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"bulkhead/internal/share"
	"bulkhead/isolate/thread"
)

// Uplink publishes a grand's ports where it asked for them.
type Uplink struct {
	link Link
	cell relayTarget
	// reserved holds each port open, or the kernel's forwarding would take a port
	// from another program. It relays what the kernel does not forward: IPv6 at
	// ::1, at a named address or without IPv6 on the link, and a connection that
	// comes just before the rules do.
	reserved    map[string]*relayedPort
	stopKeeping func()

	loading   sync.Mutex
	hostPorts []uint16
	loaded    routes
	// current is false until the kernel's rules are known to match loaded.
	current bool
}

// NewUplink publishes over a link that is connected already.
func NewUplink(link Link, namespace *os.File, descriptors share.Share) *Uplink {
	u := &Uplink{link: link, cell: newRelayTarget(namespace, descriptors, Anyone)}
	u.stopKeeping = u.keepRules()
	return u
}

// Publish implements Publisher.
func (u *Uplink) Publish(ports []Port) ([]Mapping, error) {
	closeUnwanted(u.reserved, ports)
	var mappings []Mapping
	var forwards []forward
	var transits []netip.Addr
	reserved := map[string]*relayedPort{}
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
	u.loading.Lock()
	defer u.loading.Unlock()
	return mappings, u.load(forwards)
}

func (u *Uplink) reserve(port Port) (*relayedPort, error) {
	if holder, ok := u.reserved[port.Key()]; ok {
		holder.target.Store(new(port.target()))
		return holder, nil
	}
	socket, host, err := listen(port.Protocol, port.Published)
	if err != nil {
		return nil, err
	}
	return startRelay(u.cell, socket, host, port.target()), nil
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

// load needs the lock.
func (u *Uplink) load(forwards []forward) error {
	toHost, err := unusedInCell(u.cell.namespace, u.hostPorts)
	if err == nil && u.current && slices.Equal(forwards, u.loaded.Forwards) && slices.Equal(toHost, u.loaded.ToHost) {
		return nil
	}
	next := routes{forwards, toHost}
	err = errors.Join(err, u.link.loadHostRules(next), thread.InNetwork(u.cell.namespace, func() error {
		err := loadCellRules(next)
		for _, port := range slices.Concat(toHost, u.loaded.ToHost) {
			if slices.Contains(toHost, port) != slices.Contains(u.loaded.ToHost, port) {
				err = errors.Join(err, forgetFlows(forward{Port: port}))
			}
		}
		return err
	}))
	for _, route := range forwards {
		if route.Protocol == "udp" && !slices.Contains(u.loaded.Forwards, route) {
			err = errors.Join(err, forgetFlows(route))
		}
	}
	u.loaded, u.current = next, err == nil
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
