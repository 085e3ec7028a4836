package isolate

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// raiseCeilings raises the hard limits that stand in for IPC_LOCK and SYS_NICE, which have no effect in a user namespace.
// The runtime wrapper hands them on to containers. A fork's cgroup bounds its memory and its share of the processor,
// but not real-time scheduling. A daemon without CAP_SYS_RESOURCE leaves the limits as they are.
func raiseCeilings(pid int, spec CellSpec) error {
	ceilings := map[int]uint64{unix.RLIMIT_MEMLOCK: unix.RLIM_INFINITY, unix.RLIMIT_NICE: 40}
	if spec.Limits == nil {
		ceilings[unix.RLIMIT_RTPRIO] = 99
	}
	for resource, ceiling := range ceilings {
		var limit unix.Rlimit
		err := unix.Getrlimit(resource, &limit)
		if err == nil && limit.Max < ceiling {
			err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: limit.Cur, Max: ceiling}, nil)
		}
		if err != nil && !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("raise the cell's resource limits: %w", err)
		}
	}
	return nil
}
