// Package cgroup makes control groups beneath the caller's own, on cgroup v1,
// v2 and the hybrid of both, and mounts them again inside a cgroup namespace.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const mountRoot = "/sys/fs/cgroup"

// Hierarchy is one mounted cgroup tree.
type Hierarchy struct {
	// Name is the folder beneath /sys/fs/cgroup, or "." on a pure v2 host.
	Name string `json:"name"`
	// Controllers is as in /proc/self/cgroup: "cpu,cpuacct", "name=systemd", or "" for v2.
	Controllers string `json:"controllers"`
}

func (h Hierarchy) unified() bool { return h.Name == "." }

// Own returns the cgroup that this process is in.
func Own() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(mountRoot))
	if err != nil {
		return nil, err
	}
	slices.Reverse(mounts) // A later mount hides an earlier one.

	var own Group
	for line := range strings.Lines(string(membership)) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return serves(m, controllers) })
		if i < 0 {
			continue
		}
		name, err := filepath.Rel(mountRoot, mounts[i].Mountpoint)
		if err != nil {
			return nil, err
		}
		beneath, err := filepath.Rel(mounts[i].Root, path)
		if err != nil || !filepath.IsLocal(beneath) {
			return nil, fmt.Errorf("this process's cgroup %s is not visible under %s", path, mounts[i].Mountpoint)
		}
		own = append(own, Dir{Hierarchy{name, controllers}, filepath.Join(mounts[i].Mountpoint, beneath)})
	}
	if len(own) == 0 {
		return nil, errors.New("no cgroup filesystem is mounted under " + mountRoot)
	}
	return own, nil
}

func serves(m *mountinfo.Info, controllers string) bool {
	if controllers == "" {
		return m.FSType == "cgroup2"
	}
	first, _, _ := strings.Cut(controllers, ",")
	return m.FSType == "cgroup" && slices.Contains(strings.Split(m.VFSOptions, ","), first)
}

// Mount mounts the hierarchies at root/sys/fs/cgroup. Called in a new cgroup
// namespace, it shows that namespace's cgroups and no others.
func Mount(root string, hierarchies []Hierarchy) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	top := filepath.Join(root, mountRoot)
	if !slices.ContainsFunc(hierarchies, Hierarchy.unified) {
		if err := unix.Mount("tmpfs", top, "tmpfs", flags, "mode=755"); err != nil {
			return fmt.Errorf("mount %s: %w", top, err)
		}
	}
	for _, h := range hierarchies {
		dir, fstype := filepath.Join(top, h.Name), "cgroup"
		if h.Controllers == "" {
			fstype = "cgroup2"
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(fstype, dir, fstype, flags, h.Controllers); err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
		if aliases := strings.Split(h.Name, ","); len(aliases) > 1 {
			for _, alias := range aliases {
				if err := os.Symlink(h.Name, filepath.Join(top, alias)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
