package tenant

import (
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/reply"
	"bulkhead/proxy/route"
)

// itemizedUsage is the API version from which SystemDataUsage groups its items under totals.
const itemizedUsage = 52

// ownCounts replaces the counts in SystemInfo.
func (s *Scope) ownCounts(info jsontext.Value) (jsontext.Value, error) {
	var containers []struct{ State string }
	var images []lookup.Details
	own := url.Values{"all": {"1"}, "filters": {`{"label":{"` + OwnerLabel + "=" + s.Tenant + `":true}}`}}
	if err := s.Daemon.Get("/containers/json", own, &containers); err != nil {
		return nil, err
	}
	if err := s.Daemon.Get("/images/json", nil, &images); err != nil {
		return nil, err
	}
	states, visible := map[string]int{}, 0
	for _, container := range containers {
		states[container.State]++
	}
	for _, image := range images {
		if s.sees(image.Object(route.Image)) {
			visible++
		}
	}
	return reply.Run(reply.Members{
		"Containers":        reply.Set(len(containers)),
		"ContainersRunning": reply.Set(states["running"]),
		"ContainersPaused":  reply.Set(states["paused"]),
		"ContainersStopped": reply.Set(len(containers) - states["running"] - states["paused"]),
		"Images":            reply.Set(visible),
	}, info)
}

// usageItem is an image, container or volume in SystemDataUsage.
type usageItem struct {
	lookup.Details
	Size, SizeRw int64
	UsageData    struct{ Size int64 }
}

type tally struct{ count, size int64 }

// ownItems filters a list of usageItem, and adds up what is left.
func (s *Scope) ownItems(kind route.Resource, sum *tally) reply.Edit {
	return reply.Each(reply.Chain(reply.Keep(func(item usageItem) bool {
		if !s.sees(item.Object(kind)) {
			return false
		}
		sum.count++
		sum.size += item.Size + item.SizeRw + max(item.UsageData.Size, 0)
		return true
	}), reply.Member("RepoTags", hideMarkers)))
}

func (s *Scope) ownGroup(kind route.Resource) reply.Edit {
	return reply.Func(func(group jsontext.Value) (jsontext.Value, error) {
		var sum tally
		group, err := reply.Run(reply.Member("Items", s.ownItems(kind, &sum)), group)
		if err != nil {
			return nil, err
		}
		return reply.Run(reply.Members{"Items": nil, "TotalCount": reply.Set(sum.count), "TotalSize": reply.Set(sum.size), "*": reply.Remove}, group)
	})
}

// ownUsage keeps only the members that it knows how to scope.
func (s *Scope) ownUsage(usage jsontext.Value) (jsontext.Value, error) {
	var images tally
	usage, err := reply.Run(reply.Members{
		"Images":         s.ownItems(route.Image, &images),
		"Containers":     s.ownItems(route.Container, &tally{}),
		"Volumes":        s.ownItems(route.Volume, &tally{}),
		"ImageUsage":     s.ownGroup(route.Image),
		"ContainerUsage": s.ownGroup(route.Container),
		"VolumeUsage":    s.ownGroup(route.Volume),
		"BuildCache":     reply.Set([]struct{}{}),
		"LayersSize":     nil,
		"*":              reply.Remove,
	}, usage)
	if err != nil {
		return nil, err
	}
	return reply.Run(reply.Chain(reply.Member("LayersSize", reply.Set(images.size)), s.renameDefaultNetwork()), usage)
}
