package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

// openEmbedded mounts the btrfs in the backing file, unless it is mounted already.
func (p *Pool) openEmbedded(ctx context.Context) (retErr error) {
	if p.config.MaxSize != 0 && p.config.MaxSize < MinPoolSize {
		return fmt.Errorf("%w: a pool needs at least %s", ErrBadSize, size(MinPoolSize))
	}
	mounted, err := p.backing.isMounted()
	if err != nil {
		return err
	}
	if !mounted {
		if err := p.backing.mount(ctx); err != nil {
			return err
		}
		defer func() {
			if retErr != nil {
				retErr = errors.Join(retErr, p.backing.unmount(context.WithoutCancel(ctx)))
			}
		}()
	}
	if err := p.load(); err != nil {
		return err
	}
	return p.backing.expandFilesystem() // A crash may have interrupted a resize.
}

// backingFile is the file that holds an embedded pool's btrfs.
type backingFile struct{ path, mountPoint string }

func (b backingFile) isMounted() (bool, error) {
	return isMounted(b.mountPoint, b.path, "")
}

func (b backingFile) mount(ctx context.Context) error {
	if _, err := os.Stat(b.path); errors.Is(err, fs.ErrNotExist) {
		if err := b.create(ctx); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(b.mountPoint, 0o700); err != nil {
		return err
	}
	return withLoop(ctx, b.path, func(device string) error {
		// A discard would punch a hole in the backing file, and give the host space that we count on.
		return mount(device, b.mountPoint, "btrfs", unix.MS_NOATIME|unix.MS_NOEXEC, "nodiscard")
	})
}

func (b backingFile) unmount(ctx context.Context) error {
	if err := unmount(ctx, b.mountPoint, b.path, ""); err != nil {
		return err
	}
	return awaitDetach(ctx, b.path)
}

// create formats a temporary file and renames it, so that a crash leaves no half-made pool.
func (b backingFile) create(ctx context.Context) (retErr error) {
	dir, draft := filepath.Dir(b.path), b.path+".new"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	spare, err := spareOnHost(dir)
	if err != nil {
		return err
	}
	if spare < MinPoolSize {
		return fmt.Errorf("%w: it needs %s, and the disk of %s can spare %s", ErrPoolFull, size(MinPoolSize), dir, size(spare))
	}
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, os.RemoveAll(draft))
		}
	}()
	if err := createSparse(draft, 0); err != nil {
		return err
	}
	if err := allocate(draft, 0, MinPoolSize); err != nil {
		return err
	}
	// Every flush of an image writes two tree nodes, twice over, so they are as small as they can be.
	if err := run(ctx, nil, "mkfs.btrfs", "--quiet", "--nodiscard", "--sectorsize=4096", "--nodesize=4096", "--", draft); err != nil {
		return err
	}
	return durable.Rename(draft, b.path)
}

// expandFilesystem makes the loop device and btrfs as large as the file has become.
func (b backingFile) expandFilesystem() error {
	device, err := mountSource(b.mountPoint)
	if err != nil {
		return err
	}
	if err := resizeLoop(device); err != nil {
		return err
	}
	return btrfsCall("resize", btrfsResize, b.mountPoint, "max", 0)
}
