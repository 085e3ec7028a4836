package isolate

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/device"
)

// basicDevices are in every cell and sandbox.
var basicDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// IsDevice reports whether the grant is of a device, or of a folder of them.
func (g Grant) IsDevice() bool { return pathutil.Within(g.Path, "/dev") }

func (g Grant) validateDevice() error {
	for _, own := range append([]string{"/dev/pts", "/dev/ptmx", "/dev/shm", "/dev/mqueue", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"}, basicDevices...) {
		if pathutil.Within(g.Path, own) || pathutil.Within(own, g.Path) {
			return fmt.Errorf("%s overlaps the cell's own %s", g.Path, own)
		}
	}
	if len(device.Find(g.Path)) == 0 {
		return errors.New("it is not a character device or a folder of them; for a disk, mount it and grant the folder")
	}
	if g.ReadOnly {
		return errors.New("a device cannot be granted read-only")
	}
	return nil
}

// grantedDevices leaves out a device that has been unplugged, so that only its own containers fail to start.
func (s CellSpec) grantedDevices() (nodes []device.Node) {
	for _, grant := range s.Grants {
		if grant.IsDevice() && s.Limits == nil {
			nodes = append(nodes, device.Find(grant.Path)...)
		}
	}
	return nodes
}

// filterDevices reports whether the cell's cgroup now keeps it from any device node that a granted folder may hold.
func filterDevices(group cgroup.Group, spec CellSpec) bool {
	if len(spec.Grants) == 0 {
		return false
	}
	err := device.AllowOnly(group, slices.Concat(device.Find(basicDevices...), device.Find("/dev/ptmx"), spec.grantedDevices()))
	if err != nil {
		slog.Warn("docker cp will fail for containers that bind a granted path read-only", "cell", spec.Hostname, "error", err)
	}
	return err == nil
}

// device makes a node of the cell's own, since the host's belongs to ids that the cell does not have.
func (t *tree) device(node device.Node) {
	t.create(node.Path, func(local string) error {
		return unix.Mknod(local, unix.S_IFCHR|node.Permissions, int(node.Number)) //nolint:gosec // It has 32 bits.
	})
	if node.Group < idsPerRepo { // Compose files name the host's group in group_add.
		t.do("give a group to", node.Path, func(local string) error { return os.Lchown(local, -1, t.ids.host(int(node.Group))) })
	}
	t.bind(node.Path, "."+node.Path, unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NODEV})
}
