package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Limits bound a cgroup and all beneath it.
type Limits struct {
	// Memory is in bytes, and includes swap.
	Memory    int64
	Processes int64
	// CPUWeight and IOWeight are shares of a busy machine, where 100 is a usual cgroup's.
	CPUWeight, IOWeight int64
}

// setting is one limit, under each name that a kernel may have for it.
type setting struct {
	what string
	// optional ones depend on the kernel's build, or on the disk's scheduler.
	optional bool
	files    map[string]int64
}

// Limit applies limits to g. It fails if memory, processes or CPU cannot be bounded.
func (g Group) Limit(l Limits) error {
	// On v1 the memory limit must not exceed the limit on memory plus swap, so the latter is lifted first.
	for _, s := range []setting{
		{"swap", true, map[string]int64{"memory.memsw.limit_in_bytes": -1}},
		{"memory", false, map[string]int64{"memory.max": l.Memory, "memory.limit_in_bytes": l.Memory}},
		{"swap", true, map[string]int64{"memory.swap.max": 0, "memory.memsw.limit_in_bytes": l.Memory}},
		{"processes", false, map[string]int64{"pids.max": l.Processes}},
		{"CPU", false, map[string]int64{"cpu.weight": l.CPUWeight, "cpu.shares": l.CPUWeight * 1024 / 100}},
		{"I/O", true, map[string]int64{"io.weight": l.IOWeight, "io.bfq.weight": min(l.IOWeight, 1000), "blkio.bfq.weight": min(l.IOWeight, 1000)}},
	} {
		if err := g.apply(s); err != nil {
			return fmt.Errorf("limit %s: %w", s.what, err)
		}
	}
	return nil
}

func (g Group) apply(s setting) error {
	applied := s.optional
	for _, d := range g {
		for file, value := range s.files {
			if _, err := os.Stat(filepath.Join(d.Path, file)); err != nil {
				continue
			}
			if err := d.write(file, strconv.FormatInt(value, 10)); err != nil {
				return err
			}
			applied = true
		}
	}
	if !applied {
		return errors.New("the daemon's cgroup has no controller for it; under systemd it needs Delegate=yes")
	}
	return nil
}

// Parent is the cgroup above g.
func (g Group) Parent() Group { return g.Child("..") }

// Name is the last part of g's path.
func (g Group) Name() string { return filepath.Base(g[0].Path) }

// RemoveIfEmpty deletes g if it has no children.
func (g Group) RemoveIfEmpty() {
	for _, d := range g {
		_ = unix.Rmdir(d.Path) // Gone already, or in use.
	}
}
