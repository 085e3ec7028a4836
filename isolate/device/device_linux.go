// Package device finds the host's character devices, and limits which of them a cgroup may open.
package device

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Node is a character device on the host.
type Node struct {
	Path   string
	Number uint64
	// Permissions and Group say who may use it besides root.
	Permissions, Group uint32
}

// Find returns the character devices among the paths, and those directly in the ones that are folders.
func Find(paths ...string) (nodes []Node) {
	for _, path := range paths {
		candidates := []string{path}
		entries, _ := os.ReadDir(path) // Most are no folders.
		for _, entry := range entries {
			candidates = append(candidates, filepath.Join(path, entry.Name()))
		}
		for _, candidate := range candidates {
			var stat unix.Stat_t
			if unix.Stat(candidate, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR {
				nodes = append(nodes, Node{candidate, stat.Rdev, stat.Mode & 0o777, stat.Gid})
			}
		}
	}
	return nodes
}
