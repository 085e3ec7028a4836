package inside

import (
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"bulkhead/isolate/plan"
)

// holdIfAsked starts a container idle, so that the daemon can run its database by itself in it.
func holdIfAsked(container string, process *specs.Process) {
	if _, err := os.Stat(filepath.Join(plan.SecretsDir, plan.HoldPrefix+container)); err == nil && process != nil {
		process.Args = []string{"/bin/sh", "-c", plan.HoldScript}
	}
}
