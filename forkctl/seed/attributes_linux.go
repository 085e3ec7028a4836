package seed

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// finish must run once a file or folder is complete: a later write would clear a file's capabilities, and a folder's
// default ACL must not apply to the entries that are being restored.
func (t *tree) finish(fd, parent int, name string, e entry) error {
	if err := setAttributes(parent, name, e); err != nil {
		return err
	}
	return setXattrs(fd, e.Xattrs, func(cause string) { t.note(cause, e) })
}

// setAttributes sets the owner before the mode, because chown clears the set-id bits.
func setAttributes(parent int, name string, e entry) error {
	if err := unix.Fchownat(parent, name, int(e.UID), int(e.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set its owner: %w", err)
	}
	if e.Type != typeSymlink {
		if err := unix.Fchmodat(parent, name, e.Mode&0o7777, 0); err != nil {
			return fmt.Errorf("set its mode: %w", err)
		}
	}
	changed := unix.Timespec{Sec: e.Seconds, Nsec: e.Nanos}
	if err := unix.UtimesNanoAt(parent, name, []unix.Timespec{changed, changed}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set its time: %w", err)
	}
	return nil
}
