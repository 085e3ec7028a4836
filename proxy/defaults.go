package proxy

import (
	"encoding/json"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/body"
)

// AtDefault is input.at_default: the settings that a create names, and would get without naming
// them. A client that recreates a container from its inspect output sends them all.
type AtDefault struct {
	Runtime      bool `json:"runtime"`
	LogDriver    bool `json:"log_driver"`    // only for a driver that does not write files
	CgroupnsMode bool `json:"cgroupns_mode"` // only for host
}

// atDefault asks the daemon only about the rare create that names such a setting. Without an answer, none is at its default.
func (x *exchange) atDefault() AtDefault {
	create, ok := x.request.Body.(*body.ContainerCreate)
	if !ok {
		return AtDefault{}
	}
	host := create.HostConfig
	named := AtDefault{
		Runtime:      host.Runtime != "",
		LogDriver:    !slices.Contains([]string{"", "json-file", "local", "none"}, host.LogConfig.Type),
		CgroupnsMode: container.CgroupnsMode(host.CgroupnsMode).IsHost() && x.scope == nil, // A tenant's default is private.
	}
	var text jsontext.Value
	var info system.Info
	if named == (AtDefault{}) || x.daemon().Get("/info", nil, &text) != nil || json.Unmarshal(text, &info) != nil {
		return AtDefault{}
	}
	return AtDefault{
		Runtime:      named.Runtime && host.Runtime == info.DefaultRuntime,
		LogDriver:    named.LogDriver && host.LogConfig.Type == info.LoggingDriver,
		CgroupnsMode: named.CgroupnsMode && info.CgroupVersion == "1",
	}
}
