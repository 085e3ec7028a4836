package caller

import (
	"os"
	"strconv"
	"strings"
)

// adopted reports whether parent may have taken child over from one that ended.
func adopted(child, parent process) bool {
	return (parent.pid == 1 || parent.command == "systemd") && child.session != parent.session
}

// amongNeighbours covers for ancestors that have ended. An orphan keeps its
// session unless it calls setsid, and its login's or terminal's cgroup even
// then, so an agent that was there before it may well have started it.
func (s Signs) amongNeighbours(chain []process) string {
	for i := 1; i < len(chain); i++ {
		orphan, adopter := chain[i-1], chain[i]
		// A service leads its session, and is in no scope: it was never anyone else's.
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
