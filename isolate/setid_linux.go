package isolate

import "golang.org/x/sys/unix"

// HonorsSetID reports whether the grant is writable, and the host would honor a setuid bit on a file in it.
func (g Grant) HonorsSetID() bool {
	var mount unix.Statfs_t
	return !g.ReadOnly && !g.IsDevice() && (unix.Statfs(g.Source, &mount) != nil || mount.Flags&unix.ST_NOSUID == 0)
}

func setIDPaths(grants []Grant) (paths []string) {
	for _, grant := range grants {
		if grant.HonorsSetID() {
			paths = append(paths, grant.Path)
		}
	}
	return paths
}
