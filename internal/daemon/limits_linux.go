package daemon

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl"
	"bulkhead/isolate"
	"bulkhead/isolate/cgroup"
)

// forkConfig is the [forks] table: what each fork may take, and all together.
type forkConfig struct {
	Count             int   `toml:"count"`
	Memory            size  `toml:"memory"`
	MemoryTogether    size  `toml:"memory_together"`
	Processes         int64 `toml:"processes"`
	ProcessesTogether int64 `toml:"processes_together"`
	CPUWeight         int64 `toml:"cpu_weight"`
	IOWeight          int64 `toml:"io_weight"`
	DiskTogether      size  `toml:"disk_together"`
	Overcommit        bool  `toml:"overcommit"`
}

// defaultForkConfig leaves grands half of the memory and of the processes.
func defaultForkConfig() forkConfig {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // It cannot fail.
	memory := size(host.Totalram) * size(host.Unit)
	processes := int64(1 << 22)
	for _, file := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"} {
		limit := int64(32768) // The kernel's default, should the file be hidden.
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &limit)
		processes = min(processes, limit)
	}
	return forkConfig{
		Count: 250, Memory: min(max(memory/4, 1<<30), memory/2), MemoryTogether: memory / 2,
		Processes: min(8192, processes/4), ProcessesTogether: processes / 2, CPUWeight: 20, IOWeight: 20,
	}
}

func (c forkConfig) valid() bool {
	return c.Count >= 0 && min(c.Memory, c.MemoryTogether) > 0 && min(c.Processes, c.ProcessesTogether, c.CPUWeight, c.IOWeight) > 0 &&
		max(c.CPUWeight, c.IOWeight) <= 10000
}

func (c forkConfig) limits() forkctl.ForkLimits {
	return forkctl.ForkLimits{Count: c.Count, Overcommit: c.Overcommit, Limits: isolate.Limits{
		Each:     cgroup.Limits{Memory: int64(c.Memory), Processes: c.Processes, CPUWeight: 100, IOWeight: 100},
		Together: cgroup.Limits{Memory: int64(c.MemoryTogether), Processes: c.ProcessesTogether, CPUWeight: c.CPUWeight, IOWeight: c.IOWeight},
	}}
}
