package body

import (
	"cmp"

	"github.com/go-json-experiment/json"
)

// The API versions that changed how a body is read.
const (
	nestedHostConfigOnly = 46 // Docker 27 stopped reading a container's host settings at the top level.
	optionalIPv4         = 47 // Before it, every network has IPv4.
)

// readTopLevelHostConfig moves host settings from the top level into HostConfig, where they are
// judged. Like the daemon, it takes all of them if there is no HostConfig, and a few otherwise.
func (c *ContainerCreate) readTopLevelHostConfig() error {
	var top struct {
		HostConfig
		Cpuset string
	}
	data, err := json.Marshal(c.Unknown)
	if err == nil {
		err = json.Unmarshal(data, &top, foldCase)
	}
	if err != nil {
		return explain(err)
	}
	if c.HostConfig == nil {
		c.HostConfig = &top.HostConfig
	}
	host := c.HostConfig
	host.Memory, host.MemorySwap = cmp.Or(host.Memory, top.Memory), cmp.Or(host.MemorySwap, top.MemorySwap)
	host.CPUShares, host.CpusetCpus = cmp.Or(host.CPUShares, top.CPUShares), cmp.Or(host.CpusetCpus, top.CpusetCpus, top.Cpuset)
	host.VolumeDriver = cmp.Or(host.VolumeDriver, top.VolumeDriver)
	return nil
}
