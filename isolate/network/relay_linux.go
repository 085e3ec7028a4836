package network

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"

	"bulkhead/internal/share"
)

// The fork reports its own ports, so their number needs a limit.
const maxPortsEach = 256

// Relay publishes a fork's ports on free ports of the host's loopback.
// Connections only ever go in.
type Relay struct {
	cell      relayTarget
	preferred map[string]uint16
	open      map[string]*relayedPort
}

// NewRelay returns a Relay that tries the preferred host port of a Port's Key first.
func NewRelay(namespace *os.File, descriptors share.Share, preferred map[string]uint16, admit Admit) *Relay {
	r := &Relay{cell: newRelayTarget(namespace, descriptors, admit), preferred: map[string]uint16{}, open: map[string]*relayedPort{}}
	maps.Copy(r.preferred, preferred)
	return r
}

// Publish implements Publisher.
func (r *Relay) Publish(ports []Port) ([]Mapping, error) {
	// Docker lists a port for all addresses twice, once in each family.
	ports = slices.DeleteFunc(slices.Clone(ports), func(p Port) bool { return p.Published.Addr() == netip.IPv6Unspecified() })
	closeUnwanted(r.open, ports)
	mappings := make([]Mapping, len(ports))
	for i, port := range ports {
		mappings[i].Port = port
		mappings[i].Host, mappings[i].Err = r.relay(port)
	}
	return mappings, nil
}

// Close implements Publisher.
func (r *Relay) Close() { closeUnwanted(r.open, nil) }

func (r *Relay) relay(port Port) (netip.AddrPort, error) {
	target := port.target()
	if open, ok := r.open[port.Key()]; ok {
		open.target.Store(&target)
		return open.host, nil
	}
	if len(r.open) >= maxPortsEach {
		return netip.AddrPort{}, fmt.Errorf("a fork can publish %d ports", maxPortsEach)
	}
	release, ok := r.cell.descriptors.Take(1)
	if !ok {
		return netip.AddrPort{}, errors.New("the fork's ports and their connections have used its share of the daemon's descriptors")
	}
	socket, host, err := listen(port.Protocol, netip.AddrPortFrom(loopback, r.preferred[port.Key()]))
	if err != nil {
		if socket, host, err = listen(port.Protocol, netip.AddrPortFrom(loopback, 0)); err != nil {
			release()
			return host, err
		}
	}
	r.open[port.Key()], r.preferred[port.Key()] = startRelay(r.cell, socket, host, target), host.Port()
	context.AfterFunc(r.open[port.Key()].ctx, release)
	return host, nil
}
