package body

import (
	"path"
	"slices"
)

// systemPaths describes a list that the daemon fills in by itself, and that `docker inspect` shows.
type systemPaths struct {
	always []string // in every release
	later  []string // patterns that later releases added
}

var (
	maskedPaths = systemPaths{
		always: []string{
			"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
			"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/firmware",
		},
		later: []string{"/proc/interrupts", "/sys/devices/virtual/powercap", "/sys/devices/system/cpu/cpu*/thermal_throttle"},
	}
	readonlyPaths = systemPaths{always: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}}
)

// unlessDefault returns nil for any release's default list, so that the daemon applies its own.
// Forwarding an older release's list would uncover what was added since.
func (s systemPaths) unlessDefault(given *[]string) *[]string {
	if given == nil {
		return nil
	}
	for _, required := range s.always {
		if !slices.Contains(*given, required) {
			return given
		}
	}
	for _, name := range *given {
		matches := func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }
		if !slices.Contains(s.always, name) && !slices.ContainsFunc(s.later, matches) {
			return given
		}
	}
	return nil
}
