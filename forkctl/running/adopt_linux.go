package running

import (
	"errors"

	"bulkhead/isolate"
	"bulkhead/proxy"
)

// AdoptShells returns the sessions that an earlier daemon left in the cell. callerOf says whom each acts as; one for which it fails is ended.
func (c *Cell) AdoptShells(callerOf func(isolate.SessionSpec) (proxy.Caller, error)) (shells []*Shell, _ error) {
	sandboxes, err := c.process.AdoptSessions()
	for _, sandbox := range sandboxes {
		caller, callerErr := callerOf(sandbox.Session.SessionSpec)
		if err = errors.Join(err, callerErr); callerErr != nil {
			sandbox.Close()
			continue
		}
		caller.Via = ViaSandbox
		shells = append(shells, &Shell{Sandbox: sandbox, docker: c.repo.owner.ServeDocker(sandbox.Docker, &caller, c.process.DialDocker)})
	}
	return shells, err
}
