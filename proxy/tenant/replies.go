package tenant

import (
	"bytes"
	"maps"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/firewall"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/route"
)

// hideLabels keeps compose from taking the proxy's labels for a change of configuration.
var (
	hideLabels    = reply.Member("Labels", withoutOwners)
	withoutOwners = reply.Members{OwnerLabel: reply.Remove, ImageOwnerLabel: reply.Remove, DefaultNetworkLabel: reply.Remove}
	hideInImage   = reply.Members{"Labels": withoutOwners, "Config": hideLabels, "RepoTags": hideMarkers}
	hideInNetwork = reply.Members{"Labels": withoutOwners, "Options": reply.Member(firewall.BridgeOption, reply.Keep(func(name string) bool {
		return !firewall.IsOwnBridge(name)
	}))}
)

// Amend takes what is not the tenant's out of a reply.
func (s *Scope) Amend(response *http.Response) error {
	var edit reply.Edit
	switch s.Request.Route.Operation {
	case "SystemEvents":
		reply.ApplyToStream(response, reply.Chain(reply.Func(s.ownEvent), s.renameDefaultNetwork()))
		return nil
	case "ContainerCreate", "ContainerRename":
		return s.hideNameHolder(response)
	case "ContainerList":
		edit = s.renameDefaultNetwork()
	case "ContainerInspect":
		edit = reply.Chain(reply.Func(nameNetworkMode), reply.Member("Config", hideLabels), s.renameDefaultNetwork())
	case "ImageList":
		edit = reply.Each(reply.Chain(reply.Keep(func(d lookup.Details) bool { return s.sees(d.Object(route.Image)) }), hideInImage))
	case "ImageInspect":
		edit = hideInImage
	case "ImageHistory":
		edit = reply.Each(reply.Member("Tags", hideMarkers))
	case "ImageCreate":
		if len(s.unmarked) > 0 {
			response.Body = markingBody{response.Body, s}
		}
		return nil
	case "ContainerArchive", "ContainerArchiveInfo", "PutContainerArchive":
		s.endCopy() // By its reply, the daemon has mounted all that it will.
		return nil
	case "VolumeList":
		edit = reply.Member("Volumes", reply.Each(s.listedVolume()))
	case "VolumeInspect", "VolumeCreate":
		edit = hideLabels
	case "NetworkList":
		edit = reply.Chain(reply.Each(reply.Func(s.listedNetwork)), s.renameDefaultNetwork())
	case "NetworkInspect":
		edit = reply.Chain(reply.Func(s.inspectedNetwork), s.renameDefaultNetwork())
	case "SystemInfo":
		edit = reply.Func(s.ownCounts)
	case "SystemDataUsage":
		edit = reply.Func(s.ownUsage)
	default:
		return nil
	}
	return reply.Apply(response, edit)
}

// listedVolume checks a volume's owner label while removing it, which saves a second pass over a long list.
func (s *Scope) listedVolume() reply.Edit {
	own, owned := `"`+s.Tenant+`"`, false // A tenant's name has nothing to escape.
	labels := maps.Clone(withoutOwners)
	labels[OwnerLabel] = reply.Func(func(owner jsontext.Value) (jsontext.Value, error) {
		owned = string(owner) == own
		return nil, nil
	})
	return reply.If(reply.Member("Labels", labels), func() (keep bool) {
		keep, owned = owned, false
		return keep
	})
}

func (s *Scope) renameDefaultNetwork() reply.Edit {
	name := []byte(`"` + defaultPrefix + s.Tenant + `"`)
	return reply.Func(func(value jsontext.Value) (jsontext.Value, error) {
		if !bytes.Contains(value, name) {
			return value, nil
		}
		return bytes.ReplaceAll(value, name, []byte(`"`+bridge+`"`)), nil
	})
}

// nameNetworkMode undoes the pinning of a container's network.
func nameNetworkMode(value jsontext.Value) (jsontext.Value, error) {
	var container struct {
		NetworkSettings struct {
			Networks map[string]struct{ NetworkID string }
		}
	}
	if err := json.Unmarshal(value, &container); err != nil {
		return nil, err
	}
	return reply.Run(reply.Member("HostConfig", reply.Member("NetworkMode", reply.Text(func(mode string) string {
		for name, endpoint := range container.NetworkSettings.Networks {
			if mode != "" && endpoint.NetworkID == mode {
				return name
			}
		}
		return mode
	}))), value)
}

// listedNetwork puts the tenant's default network in the place of Docker's, so that filters treat it alike.
func (s *Scope) listedNetwork(value jsontext.Value) (jsontext.Value, error) {
	var listed lookup.Details
	if err := json.Unmarshal(value, &listed); err != nil {
		return nil, err
	}
	if listed.Name != bridge {
		if listed.Labels[OwnerLabel] != s.Tenant {
			return nil, nil
		}
		s.Ledger.remember(s.Tenant, listed.Object(route.Network))
		return reply.Run(hideInNetwork, value)
	}
	if err := s.Daemon.Get("/networks/"+defaultPrefix+s.Tenant, nil, &value); err != nil && !lookup.IsMissing(err) {
		return nil, err
	}
	return reply.Run(reply.Chain(hideMembers, hideInNetwork), value)
}

var hideMembers = reply.Members{"Containers": reply.Set(struct{}{}), "Status": reply.Remove}

func (s *Scope) inspectedNetwork(value jsontext.Value) (jsontext.Value, error) {
	var network lookup.Details
	if err := json.Unmarshal(value, &network); err != nil || !s.owns(network.Object(route.Network)) {
		return reply.Run(hideMembers, value)
	}
	return reply.Run(hideInNetwork, value)
}

// hideNameHolder replaces the daemon's message about a name that is taken, which gives the holder's id.
func (s *Scope) hideNameHolder(response *http.Response) error {
	name := s.Request.Params.Text("name")
	if response.StatusCode != http.StatusConflict || name == "" {
		return nil
	}
	aside, done := s.aside()
	defer done()
	if _, err := aside.find(route.Container, name); lookup.IsNotFound(err) && !lookup.IsMissing(err) {
		return taken(route.Container, name)
	}
	return nil
}
