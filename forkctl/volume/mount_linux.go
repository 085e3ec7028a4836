package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"bulkhead/internal/crashpoint"
)

// Mount mounts an image at a folder, which it makes if need be, and does nothing if it is mounted there
// already. key is nil for an unencrypted image. It wraps ErrWrongKey, or ErrBusy if the image stays
// mounted elsewhere. After an error, nothing has changed.
func (p *Pool) Mount(ctx context.Context, id, at string, key []byte) error {
	if err := p.requireImage(id); err != nil {
		return err
	}
	if err := p.mountImage(ctx, id, at, key); err != nil {
		return fmt.Errorf("mount image %s: %w", id, p.explainNoSpace(err))
	}
	return nil
}

func (p *Pool) mountImage(ctx context.Context, id, at string, key []byte) (retErr error) {
	if mounted, err := p.IsMounted(id, at); mounted || err != nil {
		return err
	}
	if err := checkKeyFits(p.ImagePath(id), key); err != nil {
		return err
	}
	if err := closeMapping(ctx, p.mapping(id)); err != nil { // A crash may have left one unmounted.
		return err
	}
	_, err := os.Stat(at)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(at, 0o700); err != nil {
		return err
	}
	defer func() {
		if retErr != nil && isNew {
			retErr = errors.Join(retErr, os.Remove(at))
		}
	}()
	mountExt4 := func(device string) error {
		if err := checkIfMarked(ctx, device); err != nil {
			return err
		}
		return mount(device, at, "ext4", 0, "discard,noinit_itable")
	}
	return withLoop(ctx, p.ImagePath(id), func(loop string) error {
		if key == nil {
			return mountExt4(loop)
		}
		mounted := false
		err := withMapping(ctx, loop, p.mapping(id), key, func(device string) error {
			err := mountExt4(device)
			mounted = err == nil
			return err
		})
		if err != nil && mounted {
			return errors.Join(err, unix.Unmount(at, 0))
		}
		return err
	})
}

// IsMounted reports whether an image is mounted at a folder. Any other mount there is an error.
func (p *Pool) IsMounted(id, at string) (bool, error) {
	return isMounted(at, p.ImagePath(id), p.mapping(id))
}

// Unmount undoes Mount, or whatever part of it happened, and waits until the image has no device left.
// It keeps the folder. It wraps ErrBusy if something goes on using the image, in any namespace.
func (p *Pool) Unmount(ctx context.Context, id, at string) error {
	if err := checkID(id); err != nil {
		return err
	}
	err := unmount(ctx, at, p.ImagePath(id), p.mapping(id))
	if err == nil {
		err = p.release(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("unmount image %s: %w", id, err)
	}
	return nil
}

func mount(device, at, fsType string, flags uintptr, options string) error {
	if err := unix.Mount(device, at, fsType, flags|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s from %s at %s: %w", fsType, device, at, err)
	}
	crashpoint.Pass()
	return nil
}

// unmount takes file's mount off at, if it is there.
func unmount(ctx context.Context, at, file, mapping string) error {
	if mounted, err := isMounted(at, file, mapping); !mounted {
		return err
	}
	if err := whileBusy(ctx, func() error { return unix.Unmount(at, 0) }); err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	crashpoint.Pass()
	// Removing the folder makes the kernel drop the mount's copies in other namespaces, such as
	// a package manager's, or the one that a cell was cloned from. They would keep the device.
	if unix.Rmdir(at) == nil {
		return os.Mkdir(at, 0o700)
	}
	return nil
}

// isMounted reports whether file is mounted at a folder, from a loop device or through mapping.
func isMounted(at, file, mapping string) (bool, error) {
	source, err := mountSource(at)
	if source == "" {
		return false, err
	}
	if source == mappingDevice(mapping) {
		return true, nil
	}
	if ours, err := isLoopOf(source, file); ours || err != nil {
		return ours, err
	}
	return false, fmt.Errorf("something else (%s) is mounted at %s", source, at)
}

// mountSource returns the device of the topmost mount at a folder, or "" if it is no mount point.
func mountSource(at string) (string, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, at, 0, unix.STATX_MNT_ID, &st)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return "", &os.PathError{Op: "statx", Path: at, Err: err}
	}
	if st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return "", nil
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		found := uint64(m.ID) == st.Mnt_id
		return !found, found
	})
	if len(mounts) == 0 {
		return "", err
	}
	return mounts[0].Source, nil
}
