package caller

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// adopted reports whether child may have been reparented to parent after its own parent ended.
func adopted(child, parent process) bool {
	return (parent.pid == 1 || parent.command == "systemd") && child.session != parent.session
}

// reapers take over orphans as init does, in a container or beneath another init.
var reapers = []string{"tini", "docker-init", "dumb-init", "catatonit"}

// outlived reports whether the process that was given the override has outlived the one that gave it, like a server
// that an agent left running. chain is the agent's own process and its ancestors.
func outlived(chain []process) bool {
	granted := chain[0].getenv(OverrideVariable)
	above := slices.IndexFunc(chain, func(p process) bool { return p.getenv(OverrideVariable) != granted })
	if above < 0 {
		return false // Init itself was given it.
	}
	holder, parent := chain[above-1], chain[above]
	switch {
	case holder.session == parent.session:
		return false
	case holder.session != holder.pid: // It did not make its session, and so had it from another parent.
		return true
	case parent.command == "systemd" && holder.getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(holder.pid):
		return false // A unit's own process.
	}
	return adopted(holder, parent) || slices.Contains(reapers, parent.command)
}

// amongNeighbours looks for an agent when the caller's ancestors have ended. An orphan keeps its session unless it
// calls setsid, and keeps the cgroup of its login or terminal even then. So an older agent process in either may have
// started it.
func (s Signs) amongNeighbours(chain []process) string {
	for i := 1; i < len(chain); i++ {
		orphan, adopter := chain[i-1], chain[i]
		// A service leads its own session and is in no scope, so it is not an orphan.
		inScope := orphan.cgroups != adopter.cgroups && strings.Contains(orphan.cgroups, ".scope\n")
		if !adopted(orphan, adopter) || orphan.session == orphan.pid && !inScope {
			continue
		}
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return Unreadable
		}
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil {
				if sign := s.ofNeighbour(pid, orphan, inScope); sign != "" {
					return sign
				}
			}
		}
	}
	return ""
}

// ofNeighbour passes over a process that ends meanwhile.
func (s Signs) ofNeighbour(pid int, orphan process, inScope bool) string {
	dir, err := openProcess(pid)
	if err != nil {
		return ""
	}
	defer dir.Close()
	other, err := readStatus(dir)
	sameSession := other.session == orphan.session
	// Start times count in ticks of 10 ms; within one, the pid tells who came first.
	if err != nil || other.started > orphan.started || other.started == orphan.started && pid >= orphan.pid || !sameSession && !inScope {
		return ""
	}
	neighbour, err := readProcess(dir)
	switch sign, _ := s.of(neighbour); {
	case err != nil || sign == "":
		return ""
	case sameSession:
		return sign + " in its session"
	case neighbour.cgroups == orphan.cgroups:
		return sign + " in its cgroup"
	default:
		return ""
	}
}
