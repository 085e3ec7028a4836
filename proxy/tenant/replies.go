package tenant

import (
	"bytes"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/route"
)

// hideLabels keeps compose from taking the proxy's labels for a change of configuration.
var hideLabels = reply.Member("Labels", reply.Members(map[string]reply.Edit{
	OwnerLabel: reply.Remove, ImageOwnerLabel: reply.Remove, DefaultNetworkLabel: reply.Remove,
}))

// Amend takes what is not the tenant's out of a reply.
func (s *Scope) Amend(response *http.Response) error {
	var edit reply.Edit
	switch s.Request.Route.Operation {
	case "SystemEvents":
		reply.ApplyToStream(response, reply.Chain(s.ownEvent, s.renameDefaultNetwork))
		return nil
	case "ContainerCreate", "ContainerRename":
		return s.hideNameHolder(response)
	case "ContainerList":
		edit = s.renameDefaultNetwork
	case "ContainerInspect":
		edit = reply.Chain(nameNetworkMode, reply.Member("Config", hideLabels), s.renameDefaultNetwork)
	case "ImageList":
		edit = s.visible(route.Image)
	case "ImageInspect":
		edit = reply.Member("Config", hideLabels)
	case "VolumeList":
		edit = reply.Member("Volumes", s.visible(route.Volume))
	case "VolumeInspect", "VolumeCreate":
		edit = hideLabels
	case "NetworkList":
		edit = reply.Chain(reply.Each(s.listedNetwork), s.renameDefaultNetwork)
	case "NetworkInspect":
		edit = reply.Chain(s.inspectedNetwork, s.renameDefaultNetwork)
	case "SystemInfo":
		edit = s.ownCounts
	case "SystemDataUsage":
		edit = s.ownUsage
	default:
		return nil
	}
	return reply.Apply(response, edit)
}

// visible edits a list of objects.
func (s *Scope) visible(kind route.Resource) reply.Edit {
	return reply.Each(reply.Chain(reply.Keep(func(d lookup.Details) bool { return s.sees(d.Object(kind)) }), hideLabels))
}

func (s *Scope) renameDefaultNetwork(value jsontext.Value) (jsontext.Value, error) {
	return bytes.ReplaceAll(value, []byte(`"`+defaultPrefix+s.Tenant+`"`), []byte(`"`+bridge+`"`)), nil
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
	return reply.Member("HostConfig", reply.Member("NetworkMode", reply.Text(func(mode string) string {
		for name, endpoint := range container.NetworkSettings.Networks {
			if mode != "" && endpoint.NetworkID == mode {
				return name
			}
		}
		return mode
	})))(value)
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
		return hideLabels(value)
	}
	if err := s.Daemon.Get("/networks/"+defaultPrefix+s.Tenant, nil, &value); err != nil && !lookup.IsMissing(err) {
		return nil, err
	}
	return reply.Chain(hideMembers, hideLabels)(value)
}

var hideMembers = reply.Members(map[string]reply.Edit{"Containers": reply.Set(struct{}{}), "Status": reply.Remove})

func (s *Scope) inspectedNetwork(value jsontext.Value) (jsontext.Value, error) {
	var network lookup.Details
	if err := json.Unmarshal(value, &network); err != nil || !s.owns(network.Object(route.Network)) {
		return hideMembers(value)
	}
	return hideLabels(value)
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
