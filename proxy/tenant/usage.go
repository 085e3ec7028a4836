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
func (f replyFilter) ownCounts(info jsontext.Value) (jsontext.Value, error) {
	var containers []struct{ State string }
	var images []lookup.Details
	own := url.Values{"all": {"1"}, "filters": {`{"label":{"` + OwnerLabel + "=" + f.scope.Tenant + `":true}}`}}
	if err := f.scope.Daemon.Get("/containers/json", own, &containers); err != nil {
		return nil, err
	}
	if err := f.scope.Daemon.Get("/images/json", nil, &images); err != nil {
		return nil, err
	}
	states, visible := map[string]int{}, 0
	for _, container := range containers {
		states[container.State]++
	}
	for _, image := range images {
		if f.scope.sees(image.Object(route.Image)) {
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
func (f replyFilter) ownItems(kind route.Resource, sum *tally) reply.Edit {
	return reply.Each(reply.Chain(reply.Keep(func(item usageItem) bool {
		if !f.scope.sees(item.Object(kind)) {
			return false
		}
		sum.count++
		sum.size += item.Size + item.SizeRw + max(item.UsageData.Size, 0)
		return true
	}), reply.Member("RepoTags", hideMarkers)))
}

func (f replyFilter) ownGroup(kind route.Resource) reply.Edit {
	return reply.Func(func(group jsontext.Value) (jsontext.Value, error) {
		var sum tally
		group, err := reply.Run(reply.Member("Items", f.ownItems(kind, &sum)), group)
		if err != nil {
			return nil, err
		}
		return reply.Run(reply.Members{"Items": nil, "TotalCount": reply.Set(sum.count), "TotalSize": reply.Set(sum.size), "*": reply.Remove}, group)
	})
}

// ownUsage keeps only the members that it knows how to scope.
func (f replyFilter) ownUsage(usage jsontext.Value) (jsontext.Value, error) {
	var images tally
	usage, err := reply.Run(reply.Members{
		"Images":         f.ownItems(route.Image, &images),
		"Containers":     f.ownItems(route.Container, &tally{}),
		"Volumes":        f.ownItems(route.Volume, &tally{}),
		"ImageUsage":     f.ownGroup(route.Image),
		"ContainerUsage": f.ownGroup(route.Container),
		"VolumeUsage":    f.ownGroup(route.Volume),
		"BuildCache":     reply.Set([]struct{}{}),
		"LayersSize":     nil,
		"*":              reply.Remove,
	}, usage)
	if err != nil {
		return nil, err
	}
	return reply.Run(reply.Chain(reply.Member("LayersSize", reply.Set(images.size)), f.renameDefaultNetwork()), usage)
}
