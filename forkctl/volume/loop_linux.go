package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// claim opens a backing file and locks it. A loop device keeps the open file, and with it the lock, until the device is
// really gone, in whichever namespace it was mounted. So whoever holds the lock knows that no device has the file
// attached.
func claim(ctx context.Context, path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := whileBusy(ctx, func() error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), f.Close())
	}
	return f, nil
}

// awaitDetach returns once no loop device has path attached.
func awaitDetach(ctx context.Context, path string) error {
	f, err := claim(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// withLoop attaches path for the length of use. The device lasts longer only if use mounts or maps it.
func withLoop(ctx context.Context, path string, use func(device string) error) error {
	backing, err := claim(ctx, path)
	if err != nil {
		return err
	}
	var loop *os.File
	err = whileBusy(ctx, func() (err error) { // Another process can take the free device first.
		loop, err = attach(backing)
		return err
	})
	if err := errors.Join(err, backing.Close()); err != nil {
		return fmt.Errorf("attach %s to a loop device: %w", path, err)
	}
	err = requireDirectIO(loop)
	if err == nil {
		err = use(loop.Name())
	}
	if err := errors.Join(err, loop.Close()); err != nil {
		return errors.Join(err, awaitDetach(context.WithoutCancel(ctx), path))
	}
	return nil
}

func attach(backing *os.File) (*os.File, error) {
	var number int
	err := withFile("/dev/loop-control", func(fd int) (err error) {
		number, err = unix.IoctlRetInt(fd, unix.LOOP_CTL_GET_FREE)
		return err
	})
	if err != nil {
		return nil, err
	}
	loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
	if errors.Is(err, unix.ENXIO) { // The device is being taken down.
		return nil, unix.EBUSY
	}
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Size: blockSize}
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO
	if err := uninterrupted(func() error { return unix.IoctlLoopConfigure(int(loop.Fd()), &config) }); err != nil {
		return nil, errors.Join(err, loop.Close())
	}
	return loop, nil
}

// requireDirectIO catches the kernel falling back to the page cache, under which a clone has gaps.
func requireDirectIO(loop *os.File) error {
	info, err := unix.IoctlLoopGetStatus64(int(loop.Fd()))
	if err != nil {
		return fmt.Errorf("query %s: %w", loop.Name(), err)
	}
	if info.Flags&unix.LO_FLAGS_DIRECT_IO == 0 {
		return errors.New("the filesystem beneath the loop device has no direct I/O")
	}
	return nil
}

// resizeLoop makes a device as large as its file has become.
func resizeLoop(device string) error {
	if err := withFile(device, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) }); err != nil {
		return fmt.Errorf("resize %s: %w", device, err)
	}
	return nil
}

// isLoopOf reports whether device is a loop device that has path attached.
func isLoopOf(device, path string) (bool, error) {
	var st unix.Stat_t
	if !strings.HasPrefix(device, "/dev/loop") || unix.Stat(path, &st) != nil {
		return false, nil
	}
	var info *unix.LoopInfo64
	err := withFile(device, func(fd int) (err error) {
		info, err = unix.IoctlLoopGetStatus64(fd)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("query %s: %w", device, err)
	}
	return info.Device == st.Dev && info.Inode == st.Ino, nil
}
