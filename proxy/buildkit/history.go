package buildkit

import (
	"strings"

	control "github.com/moby/buildkit/api/services/control"
)

// listHistory shows a tenant only its own builds.
func (c *call) listHistory(request *control.BuildHistoryRequest) (err error) {
	if c.Tenant == "" {
		return c.forward(request)
	}
	if request.Ref, err = c.namespace.id(request.Ref); err != nil {
		return err
	}
	request.Limit = 0 // The daemon would count every tenant's builds.
	stream, err := c.send(request)
	if err != nil {
		return err
	}
	return eachReply(stream, func(event *control.BuildHistoryEvent) error {
		record := event.GetRecord()
		id, own := strings.CutPrefix(record.GetRef(), string(c.namespace))
		if !own {
			return nil
		}
		// These point into the content store, which has no owners and is closed to tenants.
		record.Ref, record.Result, record.Results, record.Trace, record.ExternalError = id, nil, nil, nil, nil
		return c.stream.SendMsg(event)
	})
}

func (c *call) updateHistory(request *control.UpdateBuildHistoryRequest) (err error) {
	if request.Ref, err = c.namespace.id(request.Ref); err != nil {
		return err
	}
	return c.forward(request)
}
