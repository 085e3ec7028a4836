package isolate

import (
	"bulkhead/isolate/cgroup"
)

// agentCgroup holds agents' sandboxes in a cell without limits, so that they can be suspended apart from production.
const agentCgroup = "agent"

// Suspend stops or resumes all of a cell that has limits, and otherwise only agents' sandboxes. The cell cannot undo it.
func (c *Cell) Suspend(suspended bool) error {
	if c.record.Limited {
		c.suspended.Store(suspended)
		return c.record.Cgroup.SetFrozen(suspended)
	}
	return c.record.Cgroup.Child(agentCgroup).SetFrozen(suspended)
}

func (c *Cell) cgroupOf(spec SandboxSpec) (cgroup.Group, error) {
	if c.record.Limited || !spec.Agent {
		return c.record.Cgroup.Child(sandboxCgroup), nil
	}
	group := c.record.Cgroup.Child(agentCgroup)
	return group, group.Create()
}
