package isolate

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"bulkhead/isolate/cgroup"
)

const (
	// expendableCgroup is the parent of all cells that have limits, which are those of forks. It limits their total
	// use.
	expendableCgroup = "bulkhead-forks"
	// expendableOOMScore makes the kernel kill a fork's processes first when the host runs out of memory. It stays
	// below the maximum, because containerd adds 1 for its shims.
	expendableOOMScore = 990
)

// Limits apply to the cell of a fork, including its sandboxes. They are set on a cgroup above the one that the cell is
// given, where the cell cannot change them.
type Limits struct {
	Each, Together cgroup.Limits
}

// sharedCgroup keeps the last cell's removal of expendableCgroup from racing the next one's start.
var sharedCgroup sync.Mutex

// placeCgroup names the cell's cgroup.
func placeCgroup(own cgroup.Group, spec CellSpec) cgroup.Group {
	if spec.Limits != nil {
		own = own.Child(expendableCgroup)
	}
	return own.Child(cgroupName(spec.ID))
}

func createCgroup(group cgroup.Group, limits *Limits) error {
	if limits == nil {
		return group.Create()
	}
	sharedCgroup.Lock()
	defer sharedCgroup.Unlock()
	if err := errors.Join(group.Parent().Create(), group.Create()); err != nil {
		return err
	}
	return errors.Join(group.Parent().Limit(limits.Together), group.Limit(limits.Each))
}

func removeCgroup(group cgroup.Group) error {
	if err := errors.Join(group.Thaw(), group.Remove()); err != nil {
		return err
	}
	sharedCgroup.Lock()
	defer sharedCgroup.Unlock()
	if shared := group.Parent(); shared.Name() == expendableCgroup {
		shared.RemoveIfEmpty()
	}
	return nil
}

// enter puts a cell's or a sandbox's first process under the cell's limits.
func enter(group cgroup.Group, pid int, limits *Limits) error {
	if err := group.Add(pid); err != nil || limits == nil {
		return err
	}
	// Set by a process with CAP_SYS_RESOURCE, this is also the lowest that they can choose.
	return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), fmt.Append(nil, expendableOOMScore), 0)
}
