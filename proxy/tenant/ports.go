package tenant

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"strconv"

	"bulkhead/proxy/body"
	"bulkhead/proxy/firewall"
	"bulkhead/proxy/lookup"
)

// publish gives every published port an address, where the daemon would take all of the host's.
func (s *Scope) publish(c *body.ContainerCreate, image lookup.Object) error {
	host := c.HostConfig
	maps.DeleteFunc(host.PortBindings, func(_ string, bindings []body.PortBinding) bool { return len(bindings) == 0 })
	if host.PublishAllPorts {
		host.PublishAllPorts = false
		all := map[string][]body.PortBinding{}
		for _, exposed := range []map[string]struct{}{c.ExposedPorts, image.Details.Config.ExposedPorts} {
			for port := range exposed {
				all[port] = []body.PortBinding{{}}
			}
		}
		maps.Copy(all, host.PortBindings)
		host.PortBindings = all
	}
	if c.Labels["org.testcontainers"] == "true" && net.ParseIP(s.PublishAddress).IsLoopback() {
		if err := s.publishOnGatewayToo(host.PortBindings); err != nil {
			return err
		}
	}
	for _, bindings := range host.PortBindings {
		for i := range bindings {
			bindings[i].HostIP = cmp.Or(bindings[i].HostIP, s.PublishAddress)
		}
	}
	return nil
}

// publishOnGatewayToo is for testcontainers, which looks for its ports on the default network's
// gateway whenever it runs in a container itself. Older daemons would pick a port for each address.
func (s *Scope) publishOnGatewayToo(ports map[string][]body.PortBinding) error {
	network, err := s.defaultNetwork(true)
	if err != nil || len(network.Details.IPAM.Config) == 0 || network.Details.IPAM.Config[0].Gateway == "" {
		return err
	}
	for port, bindings := range ports {
		if first := &bindings[0]; first.HostIP == "" {
			if first.HostPort == "" || first.HostPort == "0" {
				if first.HostPort, err = s.Ledger.freePort(); err != nil {
					return err
				}
			}
			ports[port] = append(bindings, body.PortBinding{HostIP: network.Details.IPAM.Config[0].Gateway, HostPort: first.HostPort})
		}
	}
	return nil
}

// freePort cycles through its range, because a chosen port stays unbound until its container starts.
func (l *Ledger) freePort() (string, error) {
	for range firewall.GatewayPorts {
		port := strconv.Itoa(firewall.FirstGatewayPort + int(l.lastPort.Add(1)%firewall.GatewayPorts))
		if probe, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, probe.Close()
		}
	}
	return "", errors.New("no host port is free")
}
