package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"bulkhead/internal/durable"
	"bulkhead/internal/lazy"
)

const (
	imageName = "image"
	draftName = "image.new" // what an image is called until it is whole
)

var idPattern = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func checkID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%q is not an image id: %w", id, fs.ErrInvalid)
	}
	return nil
}

// imageSize rounds a size up to whole blocks.
func imageSize(bytes int64) (int64, error) {
	if bytes < MinImageSize || bytes > MaxImageSize {
		return 0, fmt.Errorf("%w: an image has from %s to %s", ErrBadSize, size(MinImageSize), size(MaxImageSize))
	}
	return (bytes + blockSize - 1) / blockSize * blockSize, nil
}

func (p *Pool) folder(id string) string { return filepath.Join(p.imagesDir(), id) }

// ImagePath returns the file of an image.
func (p *Pool) ImagePath(id string) string { return filepath.Join(p.folder(id), imageName) }

// Holds reports whether the pool may have anything of an image, whole or half made.
func (p *Pool) Holds(id string) bool {
	_, err := os.Lstat(p.folder(id))
	return !errors.Is(err, fs.ErrNotExist)
}

// List returns the ids of all images in order, with those that a crash left half made.
func (p *Pool) List() ([]string, error) {
	entries, err := os.ReadDir(p.imagesDir())
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && checkID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}

// Create makes an empty image, unencrypted if key is nil. It wraps fs.ErrExist if the id is taken.
// After an error, nothing that it made remains.
func (p *Pool) Create(ctx context.Context, id string, bytes int64, key []byte) error {
	bytes, err := imageSize(bytes)
	if err != nil {
		return err
	}
	if key != nil {
		if err := CanEncrypt(); err != nil {
			return err
		}
	}
	return p.add(ctx, "create", id, func() error {
		draft := filepath.Join(p.folder(id), draftName)
		if err := p.folders.create(p.folder(id)); err != nil {
			return err
		}
		if err := createSparse(draft, bytes); err != nil {
			return err
		}
		if err := p.format(ctx, id, draft, key); err != nil {
			return err
		}
		return durable.Rename(draft, p.ImagePath(id))
	})
}

func (p *Pool) format(ctx context.Context, id, path string, key []byte) error {
	mkfs := func(device string) error {
		// Inode tables and the journal stay unwritten, so that the size costs neither time nor space.
		// Their checksums tell ext4 which parts are in use.
		return run(ctx, nil, "mkfs.ext4", "-q", "-F", "-T", "default", "-b", "4096", "-i", "8192", "-m", "0",
			"-e", "remount-ro", "-O", "metadata_csum,64bit",
			"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0", device)
	}
	err := withLoop(ctx, path, func(loop string) error {
		if key == nil {
			return mkfs(loop)
		}
		if err := formatLUKS(ctx, loop, key); err != nil {
			return err
		}
		return withMapping(ctx, loop, p.mapping(id), key, mkfs)
	})
	if err != nil {
		return err
	}
	return awaitDetach(ctx, path)
}

// Clone makes to a copy-on-write copy of from, as a power cut at that moment would have left it. If from
// is mounted, mountedAt says where, and what has been written there is flushed first. Clone wraps
// fs.ErrExist if the id is taken. After an error, nothing that it made remains.
func (p *Pool) Clone(ctx context.Context, from, to, mountedAt string) error {
	if err := p.requireImage(from); err != nil {
		return err
	}
	return p.add(ctx, "clone", to, func() error {
		if mountedAt != "" {
			if err := p.flush(mountedAt); err != nil {
				return err
			}
		}
		return p.folders.clone(p.folder(from), p.folder(to))
	})
}

func (p *Pool) requireImage(id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	if _, err := os.Stat(p.ImagePath(id)); err != nil {
		return fmt.Errorf("find image %s: %w", id, err)
	}
	return nil
}

// add runs build for an id that is free, and clears what a crash or a failure of build left.
func (p *Pool) add(ctx context.Context, action, id string, build func() error) error {
	err := p.requireImage(id)
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s image %s: %w", action, id, cmp.Or(err, fs.ErrExist))
	}
	if err := cmp.Or(p.Remove(ctx, id), ctx.Err()); err != nil {
		return err
	}
	if err = build(); err == nil {
		return nil
	}
	return errors.Join(fmt.Errorf("%s image %s: %w", action, id, p.explainNoSpace(err)), p.Remove(context.WithoutCancel(ctx), id))
}

// Remove deletes an image, whole or half made, if it is there. It wraps ErrBusy if it stays mounted.
func (p *Pool) Remove(ctx context.Context, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	if !p.Holds(id) {
		return nil
	}
	err := p.release(ctx, id)
	if err == nil {
		err = p.folders.remove(p.folder(id))
		p.removed.Store(true)
	}
	if err != nil {
		return fmt.Errorf("remove image %s: %w", id, err)
	}
	return nil
}

// release closes an image's mapping, and waits until no device is left.
func (p *Pool) release(ctx context.Context, id string) error {
	if err := closeMapping(ctx, p.mapping(id)); err != nil {
		return err
	}
	return errors.Join(awaitDetach(ctx, p.ImagePath(id)), awaitDetach(ctx, filepath.Join(p.folder(id), draftName)))
}
