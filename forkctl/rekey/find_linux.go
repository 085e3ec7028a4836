package rekey

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
)

// A search costs the same however many files there are. Data lies near the top of a volume, and at /var/lib/postgresql/15/main in a layer.
const (
	maxDepth      = 5
	maxFolders    = 200
	maxSubfolders = 32
	maxNames      = 2048
)

// A dataDir is an engine's data, as one container has it.
type dataDir struct {
	engine engine
	// path is in the cell, and owner is UID:GID.
	path, owner string
	// depth is how far below the container's mount it lies.
	depth int
	// inCommand is set if the container's command is the engine's server.
	inCommand bool
}

// dataOf finds the data in what a container can write to.
func (r *Rekeyer) dataOf(ctx context.Context, c container.InspectResponse) (found []dataDir) {
	var tops []string
	for _, m := range c.Mounts {
		if source := r.sourceOf(ctx, m); m.RW && source != plan.WorkingDir { // Who binds the whole project is not its database.
			tops = append(tops, source)
		}
	}
	if c.GraphDriver != nil {
		tops = append(tops, c.GraphDriver.Data["UpperDir"])
	}
	for _, top := range tops {
		for inCell, onHost := range r.config.Folders {
			if below, ok := strings.CutPrefix(top, inCell+"/"); ok {
				for _, data := range search(onHost, below, r.began) {
					data.path = path.Join(inCell, data.path)
					data.inCommand = isCommand(c, data.engine)
					found = append(found, data)
				}
			}
		}
	}
	return found
}

// isCommand looks at the entrypoint and its first argument.
func isCommand(c container.InspectResponse, e engine) bool {
	return slices.ContainsFunc(append([]string{c.Path}, c.Args[:min(len(c.Args), 1)]...), func(word string) bool {
		return slices.Contains(e.traits().processes, path.Base(word))
	})
}

// isLikelierThan compares two containers' claims to be the server of one folder.
func (d dataDir) isLikelierThan(other dataDir) bool {
	if d.inCommand != other.inCommand {
		return d.inCommand
	}
	return d.depth < other.depth
}

// sourceOf sees through a volume that is a bind.
func (r *Rekeyer) sourceOf(ctx context.Context, m container.MountPoint) string {
	if m.Type == mount.TypeVolume {
		if found, err := r.config.Docker.VolumeInspect(ctx, m.Name, client.VolumeInspectOptions{}); err == nil && path.IsAbs(found.Volume.Options["device"]) {
			return path.Clean(found.Volume.Options["device"])
		}
	}
	return path.Clean(m.Source)
}

// search looks for data folders at and below top, breadth first. It skips what it cannot read, because a server could
// not use that either. It also skips data that was created after the given time: that has the stand-ins already, and
// its server may still be initializing it.
func search(dir, top string, before time.Time) (found []dataDir) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	queue := []dataDir{{path: top}}
	for i := 0; i < min(len(queue), maxFolders); i++ {
		at := queue[i]
		names, subfolders := list(root, at.path)
		if i := slices.IndexFunc(engines, func(e engine) bool { return e.traits().data.matches(names) }); i >= 0 {
			at.engine = engines[i]
			if owner, made := originOf(root, path.Join(at.path, firstOf(at.engine.traits().data[0], names))); owner != "" && made.Before(before) {
				found = append(found, dataDir{engine: at.engine, path: at.path, owner: owner, depth: at.depth})
			}
		} else if at.depth < maxDepth && (len(subfolders) <= maxSubfolders || at.depth == 0) {
			for _, name := range subfolders {
				queue = append(queue, dataDir{path: path.Join(at.path, name), depth: at.depth + 1})
			}
		}
	}
	return found
}

func list(root *os.Root, name string) (names, subfolders []string) {
	folder, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, nil
	}
	defer folder.Close()
	// A folder opened through a Root would stat each entry.
	fd, err := unix.FcntlInt(folder.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil
	}
	plain := os.NewFile(uintptr(fd), name)
	defer plain.Close()
	entries, _ := plain.ReadDir(maxNames)
	for _, entry := range entries {
		if names = append(names, entry.Name()); entry.IsDir() {
			subfolders = append(subfolders, entry.Name())
		}
	}
	if len(entries) == maxNames { // A server with thousands of tables or databases has its own files among the rest.
		for _, e := range engines {
			for own := range strings.SplitSeq(strings.Join(e.traits().data, "|"), "|") {
				if unix.Faccessat(fd, own, unix.F_OK, unix.AT_SYMLINK_NOFOLLOW) == nil {
					names = append(names, own)
				}
			}
		}
	}
	return names, subfolders
}

func originOf(root *os.Root, name string) (owner string, made time.Time) {
	file, err := root.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return "", made
	}
	defer file.Close()
	var stat unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_UID|unix.STATX_GID|unix.STATX_BTIME, &stat) != nil {
		return "", made
	}
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid), time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
