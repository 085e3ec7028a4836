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

// replyFilter builds the edits that limit a reply to one tenant's objects.
type replyFilter struct{ scope *Scope }

// Amend takes what is not the tenant's out of a reply.
func (s *Scope) Amend(response *http.Response) error {
	filter := replyFilter{s}
	var edit reply.Edit
	switch s.Request.Route.Operation {
	case "SystemEvents":
		reply.ApplyToStream(response, reply.Chain(reply.Func(filter.ownEvent), filter.renameDefaultNetwork()))
		return nil
	case "ContainerCreate", "ContainerRename":
		return filter.hideNameHolder(response)
	case "ContainerList":
		edit = filter.renameDefaultNetwork()
	case "ContainerInspect":
		edit = reply.Chain(reply.Func(nameNetworkMode), reply.Member("Config", hideLabels), filter.renameDefaultNetwork())
	case "ImageList":
		edit = reply.Each(reply.Chain(reply.Keep(func(d lookup.Details) bool { return s.sees(d.Object(route.Image)) }), hideInImage))
	case "ImageInspect":
		edit = hideInImage
	case "ImageHistory":
		edit = reply.Each(reply.Member("Tags", hideMarkers))
	case "ImageCreate":
		if s.pulls.hasUnmarked() {
			response.Body = markingBody{response.Body, s.pulls}
		}
		return nil
	case "ContainerArchive", "ContainerArchiveInfo", "PutContainerArchive":
		s.copies.end() // By its reply, the daemon has mounted all that it will.
		return nil
	case "VolumeList":
		edit = reply.Member("Volumes", reply.Each(filter.listedVolume()))
	case "VolumeInspect", "VolumeCreate":
		edit = hideLabels
	case "NetworkList":
		edit = reply.Chain(reply.Each(reply.Func(filter.listedNetwork)), filter.renameDefaultNetwork())
	case "NetworkInspect":
		edit = reply.Chain(reply.Func(filter.inspectedNetwork), filter.renameDefaultNetwork())
	case "SystemInfo":
		edit = reply.Func(filter.ownCounts)
	case "SystemDataUsage":
		edit = reply.Func(filter.ownUsage)
	default:
		return nil
	}
	return reply.Apply(response, edit)
}

// listedVolume checks a volume's owner label while removing it, which saves a second pass over a long list.
func (f replyFilter) listedVolume() reply.Edit {
	own, owned := `"`+f.scope.Tenant+`"`, false // A tenant's name has nothing to escape.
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

func (f replyFilter) renameDefaultNetwork() reply.Edit {
	name := []byte(`"` + defaultPrefix + f.scope.Tenant + `"`)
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
func (f replyFilter) listedNetwork(value jsontext.Value) (jsontext.Value, error) {
	var listed lookup.Details
	if err := json.Unmarshal(value, &listed); err != nil {
		return nil, err
	}
	if listed.Name != bridge {
		if listed.Labels[OwnerLabel] != f.scope.Tenant {
			return nil, nil
		}
		f.scope.Ledger.remember(f.scope.Tenant, listed.Object(route.Network))
		return reply.Run(hideInNetwork, value)
	}
	if err := f.scope.Daemon.Get("/networks/"+defaultPrefix+f.scope.Tenant, nil, &value); err != nil && !lookup.IsMissing(err) {
		return nil, err
	}
	return reply.Run(reply.Chain(hideMembers, hideInNetwork), value)
}

var hideMembers = reply.Members{"Containers": reply.Set(struct{}{}), "Status": reply.Remove}

func (f replyFilter) inspectedNetwork(value jsontext.Value) (jsontext.Value, error) {
	var network lookup.Details
	if err := json.Unmarshal(value, &network); err != nil || !f.scope.owns(network.Object(route.Network)) {
		return reply.Run(hideMembers, value)
	}
	return reply.Run(hideInNetwork, value)
}

// hideNameHolder replaces the daemon's message about a name that is taken, which gives the holder's id.
func (f replyFilter) hideNameHolder(response *http.Response) error {
	name := f.scope.Request.Params.Text("name")
	if response.StatusCode != http.StatusConflict || name == "" {
		return nil
	}
	aside, done := f.scope.aside()
	defer done()
	if _, err := aside.find(route.Container, name); lookup.IsNotFound(err) && !lookup.IsMissing(err) {
		return taken(route.Container, name)
	}
	return nil
}
