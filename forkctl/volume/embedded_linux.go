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

// openEmbedded brings up the btrfs that lives in the backing file.
func (p *Pool) openEmbedded(ctx context.Context) (retErr error) {
	if p.config.MaxSize != 0 && p.config.MaxSize < MinPoolSize {
		return fmt.Errorf("%w: a pool needs at least %s", ErrBadSize, size(MinPoolSize))
	}
	mounted, err := p.embeddedMounted()
	if err != nil {
		return err
	}
	if !mounted {
		if err := p.mountEmbedded(ctx); err != nil {
			return err
		}
		defer func() {
			if retErr != nil {
				retErr = errors.Join(retErr, p.unmountEmbedded(context.WithoutCancel(ctx)))
			}
		}()
	}
	if err := p.load(); err != nil {
		return err
	}
	return p.fillBackingFile() // A crash may have cut a growth short.
}

func (p *Pool) embeddedMounted() (bool, error) {
	return isMounted(p.config.Dir, p.config.BackingFile, "")
}

func (p *Pool) mountEmbedded(ctx context.Context) error {
	if _, err := os.Stat(p.config.BackingFile); errors.Is(err, fs.ErrNotExist) {
		if err := p.makeBackingFile(ctx); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(p.config.Dir, 0o700); err != nil {
		return err
	}
	return withLoop(ctx, p.config.BackingFile, func(device string) error {
		// A discard would punch a hole in the backing file, and give the host space that we count on.
		return mount(device, p.config.Dir, "btrfs", unix.MS_NOATIME|unix.MS_NOEXEC, "nodiscard")
	})
}

func (p *Pool) unmountEmbedded(ctx context.Context) error {
	if err := unmount(ctx, p.config.Dir, p.config.BackingFile, ""); err != nil {
		return err
	}
	return awaitDetach(ctx, p.config.BackingFile)
}

// makeBackingFile gives the file its name only once it holds a filesystem.
func (p *Pool) makeBackingFile(ctx context.Context) (retErr error) {
	dir, draft := filepath.Dir(p.config.BackingFile), p.config.BackingFile+".new"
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
	return durable.Rename(draft, p.config.BackingFile)
}

// fillBackingFile makes the loop device and btrfs as large as the file has become.
func (p *Pool) fillBackingFile() error {
	device, err := mountSource(p.config.Dir)
	if err != nil {
		return err
	}
	if err := resizeLoop(device); err != nil {
		return err
	}
	return btrfsCall("resize", btrfsResize, p.config.Dir, "max", 0)
}
