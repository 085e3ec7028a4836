package inside

import (
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// liftedLimits are the resource limits that a capability lifts, except in a user namespace.
var liftedLimits = []struct {
	resource         int
	name, capability string
}{
	{unix.RLIMIT_MEMLOCK, "RLIMIT_MEMLOCK", "CAP_IPC_LOCK"},
	{unix.RLIMIT_NICE, "RLIMIT_NICE", "CAP_SYS_NICE"},
	{unix.RLIMIT_RTPRIO, "RLIMIT_RTPRIO", "CAP_SYS_NICE"},
}

// fitRlimits gives a process that has such a capability the cell's hard limit. Any other gets the
// ulimit that it asked for, or else the cell's soft limit, which is the host's default.
func fitRlimits(process *specs.Process, getrlimit func(int, *unix.Rlimit) error) error {
	for _, lifted := range liftedLimits {
		var cell unix.Rlimit
		if err := getrlimit(lifted.resource, &cell); err != nil {
			return err
		}
		isSame := func(limit specs.POSIXRlimit) bool { return limit.Type == lifted.name }
		value := cell.Cur
		if process.Capabilities != nil && slices.Contains(process.Capabilities.Bounding, lifted.capability) {
			value, process.Rlimits = cell.Max, slices.DeleteFunc(process.Rlimits, isSame)
		}
		if !slices.ContainsFunc(process.Rlimits, isSame) {
			process.Rlimits = append(process.Rlimits, specs.POSIXRlimit{Type: lifted.name, Soft: value, Hard: value})
		}
	}
	return nil
}
