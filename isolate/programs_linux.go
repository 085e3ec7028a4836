package isolate

import (
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
)

// pinnedPrograms start one another long after the cell has started, and work together only in matching versions.
var pinnedPrograms = []string{
	"dockerd", "docker-proxy", "containerd", "containerd-shim", "containerd-shim-runc-v1", "containerd-shim-runc-v2", "runc",
}

// programPath adds the folders in which Docker 27 and later keep docker-proxy.
const programPath = SearchPath + ":/usr/local/libexec/docker:/usr/local/lib/docker:/usr/libexec/docker:/usr/lib/docker"

// program identifies one version of an installed file.
type program struct {
	Path     string `json:"path"`
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"`
}

func installedPrograms() map[string]program {
	found := map[string]program{}
	for _, name := range pinnedPrograms {
		for _, dir := range filepath.SplitList(programPath) {
			var stat unix.Stat_t
			if path := filepath.Join(dir, name); unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
				found[name] = program{path, stat.Ino, stat.Mtim.Nano()}
				break
			}
		}
	}
	return found
}

// pin bind-mounts each program separately. A package manager renames a new file over the old one, and the mount keeps
// the old one.
func (t *tree) pin(programs map[string]program) {
	for name, program := range programs {
		t.bind(plan.ProgramDir+"/"+name, program.Path, unix.MountAttr{Attr_set: readOnly})
	}
}

// NewerPrograms names those of Docker's programs that have been replaced on the host since the cell started.
func (c *Cell) NewerPrograms() []string {
	installed := installedPrograms()
	maps.DeleteFunc(installed, func(name string, now program) bool {
		then, pinned := c.record.Programs[name]
		return !pinned || now == then
	})
	return slices.Sorted(maps.Keys(installed))
}
