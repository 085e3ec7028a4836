package isolate

import (
	"fmt"

	"bulkhead/internal/lazy"
	"bulkhead/isolate/plan"
)

var containerID = lazy.Regexp(`^[0-9a-f]{64}$`)

// Hold sets whether a container starts with an idle process in place of its command. The setting ends with the cell.
func (c *Cell) Hold(container string, held bool) error {
	if !containerID.MatchString(container) {
		return fmt.Errorf("%.80q is not the id of a container", container)
	}
	tmpfs, err := c.OpenSecrets()
	if err != nil {
		return err
	}
	defer tmpfs.Close()
	if held {
		return tmpfs.WriteFile(plan.HoldPrefix+container, nil, 0o644)
	}
	return tmpfs.RemoveAll(plan.HoldPrefix + container)
}
