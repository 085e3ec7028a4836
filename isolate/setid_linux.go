package isolate

import (
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
)

// HonorsSetID reports whether the grant is writable, and the host would honor a setuid bit on a file in it.
func (g Grant) HonorsSetID() bool {
	if g.ReadOnly || g.IsDevice() {
		return false
	}
	var top unix.Statfs_t
	if unix.Statfs(g.Source, &top) != nil || top.Flags&unix.ST_NOSUID == 0 {
		return true
	}
	beneath, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint == g.Source || !pathutil.Within(m.Mountpoint, g.Source) || slices.Contains(strings.Split(m.Options, ","), "nosuid"), false
	})
	return err != nil || len(beneath) > 0
}

// SetIDPaths returns the paths of the grants for which HonorsSetID holds.
func SetIDPaths(grants []Grant) (paths []string) {
	for _, grant := range grants {
		if grant.HonorsSetID() {
			paths = append(paths, grant.Path)
		}
	}
	return paths
}
