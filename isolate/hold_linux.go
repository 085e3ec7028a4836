package isolate

import (
	"fmt"

	"bulkhead/internal/lazy"
	"bulkhead/isolate/plan"
)

var containerID = lazy.Regexp(`^[0-9a-f]{64}$`)

// Hold says whether a container is to start idle, in place of its command. That lasts no longer than the cell.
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
