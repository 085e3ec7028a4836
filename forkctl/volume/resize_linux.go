package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

// ext4Resize is EXT4_IOC_RESIZE_FS.
const ext4Resize = 0x40086610

// Grow enlarges an image and its filesystem while it is mounted at a folder.
// It may be repeated, and finishes what a crash cut short.
func (p *Pool) Grow(ctx context.Context, id, at string, bytes int64, key []byte) error {
	bytes, err := imageSize(bytes)
	if err != nil {
		return err
	}
	if err := p.growMounted(ctx, id, at, bytes, key); err != nil {
		return fmt.Errorf("grow image %s: %w", id, err)
	}
	return nil
}

func (p *Pool) growMounted(ctx context.Context, id, at string, bytes int64, key []byte) error {
	device, err := mountSource(at)
	if err != nil {
		return err
	}
	loop, err := loopBeneath(at, device, key != nil)
	if err != nil {
		return err
	}
	if marked, err := hadErrors(device); marked || err != nil {
		return cmp.Or[error](err, ErrNeedsCheck)
	}
	// Asking for the present size costs nothing, and fails where growing would.
	if err := resizeExt4(at, device); errors.Is(err, unix.EPERM) {
		return fmt.Errorf("the daemon needs CAP_SYS_RESOURCE for this: %w", err)
	}
	if info, err := os.Stat(p.ImagePath(id)); err != nil {
		return err
	} else if info.Size() < bytes {
		if err := os.Truncate(p.ImagePath(id), bytes); err != nil {
			return err
		}
	}
	// The file's size must be on disk before the filesystem in it relies on it.
	if err := durable.Sync(p.ImagePath(id)); err != nil {
		return err
	}
	if err := resizeLoop(loop); err != nil {
		return err
	}
	if key != nil {
		if err := run(ctx, key, "cryptsetup", "resize", "--key-file=-", p.mapping(id)); err != nil {
			return err
		}
	}
	return resizeExt4(at, device)
}

func loopBeneath(at, device string, encrypted bool) (string, error) {
	if !encrypted {
		return device, nil
	}
	var mount unix.Stat_t
	if err := unix.Stat(at, &mount); err != nil {
		return "", err
	}
	beneath, err := os.ReadDir(fmt.Sprintf("/sys/dev/block/%d:%d/slaves", unix.Major(mount.Dev), unix.Minor(mount.Dev)))
	if err != nil || len(beneath) != 1 {
		return "", errors.Join(fmt.Errorf("find the loop device beneath %s", device), err)
	}
	return filepath.Join("/dev", beneath[0].Name()), nil
}

// resizeExt4 makes the filesystem fill its device.
func resizeExt4(at, device string) error {
	file, err := os.Open(device)
	if err != nil {
		return err
	}
	defer file.Close()
	bytes, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	blocks := uint64(bytes / blockSize)
	return withFile(at, func(fd int) error { return ioctl(fd, ext4Resize, &blocks) })
}
