package network

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
)

// A fork says which ports it has, and any user of the host can connect to them.
const (
	maxPortsEach     = 256
	maxPortsTogether = 8192
)

// Relay publishes a fork's ports on free ports of the host's loopback.
// Connections only ever go in.
type Relay struct {
	namespace *os.File
	preferred map[string]uint16
	open      map[string]*relayedPort
}

// NewRelay returns a Relay that tries the preferred host port of a Port's Key first.
func NewRelay(namespace *os.File, preferred map[string]uint16) *Relay {
	r := &Relay{namespace: namespace, preferred: map[string]uint16{}, open: map[string]*relayedPort{}}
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
	if len(r.open) >= maxPortsEach || relayedPorts.Load() >= maxPortsTogether {
		return netip.AddrPort{}, fmt.Errorf("a fork can publish %d ports, and all forks %d", maxPortsEach, maxPortsTogether)
	}
	socket, host, err := listen(port.Protocol, netip.AddrPortFrom(loopback, r.preferred[port.Key()]))
	if err != nil {
		if socket, host, err = listen(port.Protocol, netip.AddrPortFrom(loopback, 0)); err != nil {
			return host, err
		}
	}
	r.open[port.Key()], r.preferred[port.Key()] = startRelay(r.namespace, socket, host, target), host.Port()
	return host, nil
}
