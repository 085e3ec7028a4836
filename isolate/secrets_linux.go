package isolate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
	"bulkhead/secretsfs/reference"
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

// OpenSecrets opens the tmpfs from which the runtime wrapper takes the cell's secrets.
func (c *Cell) OpenSecrets() (*os.Root, error) {
	root, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", c.record.PID))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCell, err)
	}
	defer root.Close()
	if err := sendSignal(c.pidfd, 0); err != nil { // The pid was still the cell's.
		return nil, fmt.Errorf("%w: %w", ErrNoCell, err)
	}
	secrets, err := root.OpenRoot("." + plan.SecretsDir + "/.") // Without the dot, a FIFO there would block.
	if err != nil {
		return nil, err
	}
	if err := checkOurTmpfs(secrets); err != nil {
		secrets.Close()
		return nil, err
	}
	return secrets, nil
}

// checkOurTmpfs refuses whatever the cell may have mounted in its place.
func checkOurTmpfs(root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	var filesystem unix.Statfs_t
	var top unix.Stat_t
	if err := errors.Join(unix.Fstatfs(int(dir.Fd()), &filesystem), unix.Fstat(int(dir.Fd()), &top)); err != nil {
		return err
	}
	if filesystem.Type != unix.TMPFS_MAGIC || top.Uid != 0 {
		return errors.New("the cell has mounted something over its secrets")
	}
	return nil
}
