package project

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
)

// externalNetwork is one that compose expects to exist.
type externalNetwork struct {
	seed.Network
	// hasAddresses is set if a service has a fixed address on it.
	hasAddresses bool
}

// externalNetworks leaves out those that an earlier stack of the folder makes. One that a later stack would make is made as it would.
func (p *Project) externalNetworks() map[string]*externalNetwork {
	networks, made := map[string]*externalNetwork{}, map[string]bool{"bridge": true, "host": true, "none": true}
	for _, stack := range p.stacks {
		for _, service := range stack.model.AllServices() {
			for key, attachment := range service.Networks {
				config := stack.model.Networks[key]
				if made[config.Name] {
					continue
				}
				n := networks[config.Name]
				if bool(config.External) {
					n = cmp.Or(n, &externalNetwork{Network: seed.Network{Name: config.Name}})
					n.hasAddresses = n.hasAddresses || attachment != nil && attachment.Ipv4Address+attachment.Ipv6Address != ""
					networks[config.Name] = n
				} else if made[config.Name] = true; n != nil {
					n.Internal, n.Labels = config.Internal, map[string]string{seed.ComposeLabel + "project": stack.model.Name, seed.ComposeLabel + "network": key}
					for _, pool := range config.Ipam.Config {
						if subnet, err := netip.ParsePrefix(pool.Subnet); err == nil {
							n.Subnets = append(n.Subnets, subnet)
						}
					}
				}
			}
		}
	}
	return networks
}

// findExternals plans the external networks and volumes, which a repo's own Docker must have.
func (s *source) findExternals(ctx context.Context) error {
	networks := s.project.externalNetworks()
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		n := networks[name]
		if s.docker != nil {
			if err := s.describeNetwork(ctx, &n.Network, n.hasAddresses && len(n.Subnets) == 0); err != nil {
				return err
			}
		}
		if n.hasAddresses && len(n.Subnets) == 0 {
			s.problem("Give the network an `ipam` subnet in the compose file, in place of `external: true`",
				"a service has a fixed address on the external network %q, whose subnet is not known", n.Name)
		}
		s.networks = append(s.networks, n.Network)
	}
	for _, stack := range s.project.stacks {
		for _, key := range slices.Sorted(maps.Keys(stack.model.Volumes)) {
			v := stack.model.Volumes[key]
			if bool(v.External) && !s.copies(v.Name) && !slices.Contains(s.emptyVolumes, v.Name) {
				s.emptyVolumes = append(s.emptyVolumes, v.Name)
				if s.docker == nil {
					s.warn("the external volume %q is empty in the repo; to bring its data, use --from-docker", v.Name)
				}
			}
		}
	}
	return nil
}

func (s *source) describeNetwork(ctx context.Context, n *seed.Network, withSubnets bool) error {
	found, err := s.docker.NetworkInspect(ctx, n.Name, client.NetworkInspectOptions{})
	if cerrdefs.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("inspect network %q: %w", n.Name, err)
	}
	n.Internal = found.Network.Internal
	for _, config := range found.Network.IPAM.Config {
		if withSubnets {
			n.Subnets = append(n.Subnets, config.Subnet)
		}
	}
	if driver := found.Network.Driver; driver != "bridge" {
		s.problem("Publish the services' ports instead", "the external network %q has the driver %s, and in a repo it would be a bridge that leads nowhere else", n.Name, oneLine(driver))
	}
	running, err := s.list(ctx, false)
	for _, c := range running {
		if _, attached := found.Network.Containers[c.ID]; attached && !s.isMember(c.ID) && c.Labels[seed.ComposeLabel+"oneoff"] != "True" {
			s.problem(`Move both into one repo, or publish a port for it; see "Several stacks behind one proxy" in the manual's moving-in.md`,
				"container %q is on the external network %q, and could not reach the project in a repo, nor be reached by it", seed.ContainerName(c), n.Name)
			break
		}
	}
	return err
}

func (s *source) isMember(id string) bool {
	return slices.ContainsFunc(s.members, func(m member) bool { return m.ID == id })
}

func (s *source) makeExternals(stream *seed.Writer) error {
	for _, n := range s.networks {
		if err := stream.Network(n); err != nil {
			return err
		}
	}
	for _, name := range s.emptyVolumes {
		if err := stream.EmptyVolume(seed.Volume{Name: name}); err != nil {
			return err
		}
	}
	return nil
}
