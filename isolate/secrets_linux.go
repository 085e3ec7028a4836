package isolate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/internal/reference"
	"bulkhead/isolate/plan"
	"bulkhead/isolate/thread"
)

// secrets adds the tmpfs that holds a cell's secrets. It is mounted nowhere on
// the host, ends with the cell, and belongs to the host's root, so that the cell cannot write to it.
func (t *tree) secrets() {
	t.create(filepath.Dir(plan.SecretsDir), func(local string) error { return os.Mkdir(local, 0o700) })
	// No flags: they would be locked, and `docker cp` remounts a bind without them.
	t.unswappable(plan.SecretsDir, 0, "mode=755,size=128m")
	t.symlink(reference.FileDir, filepath.Join(plan.SecretsDir, reference.NameDir))
}

// unswappable mounts a tmpfs that stays in memory, if the kernel (6.4 and later) has such.
func (t *tree) unswappable(path string, flags uintptr, options string) {
	t.dir(path)
	t.do("mount", path, func(local string) error {
		err := unix.Mount("tmpfs", local, "tmpfs", flags, options+",noswap")
		if errors.Is(err, unix.EINVAL) {
			err = unix.Mount("tmpfs", local, "tmpfs", flags, options)
		}
		return err
	})
}

// OpenSecrets opens the tmpfs from which the runtime wrapper takes the cell's
// secrets. It does so through a new mount of that filesystem alone: root in the
// cell can mount anything over the files there, such as a setting of the host's
// kernel, and we write as the host's root.
func (c *Cell) OpenSecrets() (*os.Root, error) {
	clone := -1
	err := thread.Disposable(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := thread.WithFD(c.pidfd, func(fd int) error { return unix.Setns(fd, unix.CLONE_NEWNS) }); err != nil {
			return fmt.Errorf("%w: %w", ErrNoCell, err)
		}
		dir, err := unix.Openat2(unix.AT_FDCWD, plan.SecretsDir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return fmt.Errorf("find the cell's secrets: %w", err)
		}
		defer unix.Close(dir)
		clone, err = unix.OpenTree(dir, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
		return os.NewSyscallError("open_tree", err)
	})
	if err != nil {
		return nil, err
	}
	defer unix.Close(clone)
	var filesystem unix.Statfs_t
	var top unix.Stat_t
	if err := errors.Join(unix.Fstatfs(clone, &filesystem), unix.Fstat(clone, &top)); err != nil {
		return nil, err
	}
	// The cell is shown no other folder on a tmpfs that belongs to the host's root.
	if filesystem.Type != unix.TMPFS_MAGIC || top.Uid != 0 {
		return nil, errors.New("the cell has mounted something over its secrets")
	}
	return os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d", clone))
}
