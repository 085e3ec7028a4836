package tenant

import (
	"slices"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/route"
)

// droppedCapabilities let a container forge packets on the host's bridges, and make device
// nodes that a process of the host could open. One that the policy lets CapAdd name is kept.
var droppedCapabilities = []string{"MKNOD", "NET_RAW"}

func (s *Scope) confineContainer(c *body.ContainerCreate) (err error) {
	if err := s.checkNewName(route.Container, s.Request.Params.Text("name")); err != nil {
		return err
	}
	if c.Labels, err = s.label(c.Labels); err != nil {
		return err
	}
	image, err := s.findImage(c.Image)
	if err != nil {
		return err
	}
	c.Image = stableName(c.Image, image)
	host := c.HostConfig
	for _, mode := range []*string{&host.PidMode, &host.IpcMode} {
		if _, err := s.pinJoined(mode); err != nil {
			return err
		}
	}
	if host.CgroupnsMode == "" { // On cgroup v1 the default is the host's.
		host.CgroupnsMode = "private"
	}
	if s.PidsLimit > 0 && (host.PidsLimit == nil || *host.PidsLimit == 0) {
		host.PidsLimit = &s.PidsLimit
	}
	for _, capability := range droppedCapabilities {
		if !slices.Contains(host.CapAdd, capability) && !slices.Contains(host.CapDrop, capability) {
			host.CapDrop = append(host.CapDrop, capability)
		}
	}
	if err := s.publish(c, image); err != nil {
		return err
	}
	if err := s.confineNetworks(c); err != nil {
		return err
	}
	return s.confineMounts(c, image)
}

// pinJoined resolves a mode of the form container:NAME, and reports whether it has that form.
func (s *Scope) pinJoined(mode *string) (bool, error) {
	name, joins := strings.CutPrefix(*mode, "container:")
	if !joins {
		return false, nil
	}
	id, err := s.idOf(route.Container, name)
	*mode = "container:" + id
	return true, err
}
