package volume

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const noCOWFlag = 0x00800000 // FS_NOCOW_FL

// createSparse makes an empty file that btrfs, if it is there, overwrites in place.
func createSparse(path string, size int64) (retErr error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, f.Close()) }()
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &st); err != nil {
		return &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if st.Type == unix.BTRFS_SUPER_MAGIC {
		// The flag takes only while the file is empty, and has shed its folder's flags on compression.
		for _, flags := range []int{0, noCOWFlag} {
			if err := unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, flags); err != nil {
				return &os.PathError{Op: "set nodatacow", Path: path, Err: err}
			}
		}
	}
	return f.Truncate(size)
}

// allocate reserves a range of path on its disk, and extends the file if need be. It goes in steps,
// since XFS wants as much free as it is asked for, even where the file has the space already.
func allocate(path string, from, to int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for ; from < to; from += growthUnit {
		if err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, from, min(growthUnit, to-from)) }); err != nil {
			return errors.Join(&os.PathError{Op: "allocate", Path: path, Err: err}, f.Sync(), f.Close())
		}
	}
	return errors.Join(f.Sync(), f.Close())
}
