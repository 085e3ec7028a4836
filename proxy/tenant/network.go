package tenant

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/firewall"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// On Docker's own default bridge every tenant's containers could reach each other's.
// So each tenant has a network that stands in for it, under its name.
const (
	bridge        = "bridge"
	defaultPrefix = "bulkhead-default-"
)

var networkName = regexp.MustCompile(`^[\w-][\w.-]*$`)

func isDefault(name string) bool { return name == "" || name == "default" || name == bridge }

// isBuiltIn holds for the modes that name no bridge. Whether host is allowed is the policy's to say.
func isBuiltIn(name string) bool { return name == "none" || name == "host" }

// findNetwork returns a network that is to be used only once the firewall covers it.
func (s *Scope) findNetwork(name string, toUse bool) (lookup.Object, error) {
	network, err := s.resolveNetwork(name, toUse)
	if err == nil && toUse && s.Firewall != nil {
		err = s.Firewall.Cover(firewall.Network{ID: network.ID, Driver: network.Details.Driver, Options: network.Details.Options})
	}
	return network, err
}

// nameBridge gives a new network a bridge that the firewall covers, unless the policy has let the client name it.
func (s *Scope) nameBridge(n *body.NetworkCreate) {
	if s.Firewall != nil && (n.Driver == "" || n.Driver == bridge) && !n.ConfigOnly && n.ConfigFrom.Network == "" {
		options := map[string]string{firewall.BridgeOption: firewall.NewBridgeName()}
		maps.Copy(options, n.Options)
		n.Options = options
	}
}

func (s *Scope) resolveNetwork(name string, toUse bool) (lookup.Object, error) {
	if isDefault(name) {
		return s.defaultNetwork(toUse)
	}
	network, err := s.Daemon.Find(route.Network, name)
	switch {
	case err != nil:
		return network, err
	case network.Name == bridge:
		return s.defaultNetwork(toUse)
	case !s.owns(network):
		return lookup.Object{}, foreign(route.Network, name)
	}
	s.Ledger.remember(s.Tenant, network)
	return network, nil
}

// defaultNetwork is made on first use. Until then a reader sees Docker's bridge, without its containers.
func (s *Scope) defaultNetwork(toUse bool) (lookup.Object, error) {
	name := defaultPrefix + s.Tenant
	network, err := s.find(route.Network, name)
	switch {
	case !lookup.IsMissing(err):
		return network, err
	case !toUse:
		return s.Daemon.Find(route.Network, bridge)
	}
	s.Ledger.makingNetwork.Lock()
	defer s.Ledger.makingNetwork.Unlock()
	// It has no OwnerLabel, so that the tenant's prune skips it.
	create := body.NetworkCreate{Name: name, CheckDuplicate: true, Labels: map[string]string{DefaultNetworkLabel: s.Tenant}}
	s.nameBridge(&create)
	createErr := s.Daemon.Post("/networks/create", create, nil)
	if network, err = s.find(route.Network, name); err != nil && createErr != nil {
		return network, createErr
	}
	return network, err
}

func checkDeletable(network lookup.Object) error {
	if network.Labels[OwnerLabel] == "" {
		return refusal.Forbidden("default-network", "bridge is a pre-defined network and cannot be removed")
	}
	return nil
}

func (s *Scope) filterByDefaultNetwork() {
	if filters := s.Request.Params.Filters(); slices.Contains(filters["network"], bridge) {
		filters["network"] = append(filters["network"], defaultPrefix+s.Tenant)
	}
}

func (s *Scope) confineNetwork(n *body.NetworkCreate) (err error) {
	if !networkName.MatchString(n.Name) || strings.HasPrefix(n.Name, defaultPrefix) {
		return refusal.Malformed("the network name %.100q is reserved, or is not made of letters, digits and _.-", n.Name)
	}
	if err := s.checkNewName(route.Network, n.Name); err != nil {
		return err
	}
	s.nameBridge(n)
	n.CheckDuplicate = true // A second network of one name would make the first unusable.
	if n.Labels, err = s.label(n.Labels); err != nil {
		return err
	}
	if n.ConfigFrom.Network != "" {
		if _, err := s.findNetwork(n.ConfigFrom.Network, false); err != nil {
			return err
		}
	}
	return s.claim(route.Network, n.Name, s.Tenant)
}

// pinNetworkMode makes a mode name what nobody else can come to own. It returns the network's id, if it names one.
func (s *Scope) pinNetworkMode(mode *string) (id string, err error) {
	if joins, err := s.pinJoined(mode); joins || isBuiltIn(*mode) {
		return "", err
	}
	network, err := s.findNetwork(*mode, true)
	if *mode = network.ID; strings.HasPrefix(network.Name, defaultPrefix) {
		*mode = network.Name
	}
	return network.ID, err
}

// confineNetworks pins each network by its id, because the daemon looks names up again at each start.
func (s *Scope) confineNetworks(c *body.ContainerCreate) error {
	host, given := c.HostConfig, c.NetworkingConfig.EndpointsConfig
	names := slices.Sorted(maps.Keys(given))
	if isDefault(host.NetworkMode) && len(names) > 0 && !slices.ContainsFunc(names, isDefault) && !isBuiltIn(names[0]) {
		host.NetworkMode = names[0] // The daemon would attach the container to its endpoints alone.
	}
	modeName := host.NetworkMode
	modeID, err := s.pinNetworkMode(&host.NetworkMode)
	if err != nil {
		return err
	}
	if c.MacAddress != "" && host.NetworkMode == modeID && s.Request.Version < 44 {
		return refusal.Malformed("below API 1.44, Docker would ignore the MAC address on a network that the proxy names by its id").
			WithHint("leave it out, use the default network, or upgrade Docker")
	}
	endpoints := map[string]*body.Endpoint{}
	for name, endpoint := range given {
		switch {
		case name == modeName && modeID == "": // Some clients repeat the mode here, to no effect.
			continue
		case name == modeName:
			endpoint.NetworkID, name = modeID, host.NetworkMode
		default:
			network, err := s.findNetwork(name, true)
			if err != nil {
				return err
			}
			if endpoint.NetworkID, name = network.ID, network.Name; network.ID == modeID {
				name = host.NetworkMode
			}
		}
		endpoints[name] = endpoint
	}
	if modeID != "" && len(endpoints) == 0 {
		endpoints[host.NetworkMode] = &body.Endpoint{NetworkID: modeID}
	}
	c.NetworkingConfig.EndpointsConfig = endpoints
	return s.moveLinks(host, endpoints[host.NetworkMode])
}

// moveLinks turns the default bridge's kind of link, which copies the environment, into a name on the network.
func (s *Scope) moveLinks(host *body.HostConfig, endpoint *body.Endpoint) error {
	for _, link := range host.Links {
		name, alias, hasAlias := strings.Cut(link, ":")
		linked, err := s.Find(route.Container, name)
		if err != nil {
			return err
		}
		if !hasAlias {
			alias = name
		}
		if link = linked.Name + ":" + path.Base(alias); endpoint != nil && !slices.Contains(endpoint.Links, link) {
			endpoint.Links = append(endpoint.Links, link)
		}
	}
	host.Links = nil
	return nil
}
