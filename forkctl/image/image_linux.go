package image

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
)

// Image is a repo's image.
type Image struct {
	Store  *Store
	record *catalog.Handle
	// mu is held for writing to mount, unmount and remove. Clones and readers share it, and wait for no operation on the repo.
	mu sync.RWMutex
}

// Create makes the image, with a new key unless it was given one, and mounts it.
func (i *Image) Create(ctx context.Context) (err error) {
	record := i.record.Get()
	var key []byte
	if record.Encrypted {
		if key, err = i.Store.Vault.NewImageKey(record.GUID); errors.Is(err, fs.ErrExist) {
			key, err = i.Store.Vault.ImageKey(record.GUID)
		}
		if err != nil {
			return err
		}
		defer clear(key)
	}
	if err := i.Store.Pool.Create(ctx, record.GUID, record.Size, key); err != nil {
		return err
	}
	if err := i.mountAnyLayout(ctx); err != nil {
		return err
	}
	return i.writeLayout()
}

// Mount does nothing to a mounted image. It refuses one of another layout, so that nothing writes to its files.
func (i *Image) Mount(ctx context.Context) error {
	if err := i.mountAnyLayout(ctx); err != nil {
		return err
	}
	if err := volume.KeepSpare(i.Path("")); err != nil { // It matters only once the image is full.
		slog.Warn("hold back space in the image", "repo", i.record.Name, "error", err)
	}
	return i.CheckLayout()
}

func (i *Image) isMounted() (bool, error) { return i.Store.Pool.IsMounted(i.record.GUID, i.Path("")) }

func (i *Image) mountAnyLayout(ctx context.Context) error {
	if mounted, err := i.isMounted(); mounted || err != nil {
		return err
	}
	return i.withinQuota(ctx, func() error {
		i.mu.Lock()
		defer i.mu.Unlock()
		return i.MountCopy(ctx, i.record.GUID)
	})
}

// MountCopy mounts a copy of the image at its MountPoint.
func (i *Image) MountCopy(ctx context.Context, id string) error {
	return i.WithKey(func(key []byte) error { return i.Store.Pool.Mount(ctx, id, i.Store.MountPoint(id), key) })
}

// WithKey passes use the image's key, which is nil if it is not encrypted, and wipes it afterwards.
func (i *Image) WithKey(use func(key []byte) error) error {
	if !i.record.Get().Encrypted {
		return use(nil)
	}
	key, err := i.Store.Vault.ImageKey(i.record.GUID)
	if err != nil {
		return err
	}
	defer clear(key)
	return use(key)
}

// Unmount also locks an encrypted image.
func (i *Image) Unmount(ctx context.Context) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.Store.Pool.Unmount(ctx, i.record.GUID, i.Path(""))
}

// Remove deletes the unmounted image, and leaves its copies.
func (i *Image) Remove(ctx context.Context) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := os.Remove(i.Path("")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return i.Store.Pool.Remove(ctx, i.record.GUID)
}

// Clone copies the image, if from is the repo's GUID, or else one of its copies.
func (i *Image) Clone(ctx context.Context, from, to string) error {
	i.mu.RLock()
	defer i.mu.RUnlock()
	mountedAt := ""
	if mounted, err := i.isMounted(); err != nil {
		return err
	} else if mounted && from == i.record.GUID {
		mountedAt = i.Path("")
	}
	return i.Store.Pool.Clone(ctx, from, to, mountedAt)
}

// Snapshot is Clone for a copy that stays with the repo, and counts against its quota.
func (i *Image) Snapshot(ctx context.Context, to string) error {
	return i.withinQuota(ctx, func() error { return i.Clone(ctx, i.record.GUID, to) })
}

// Grow enlarges the mounted image.
func (i *Image) Grow(ctx context.Context, size int64) error {
	return i.withinQuota(ctx, func() error {
		return i.WithKey(func(key []byte) error { return i.Store.Pool.Grow(ctx, i.record.GUID, i.Path(""), size, key) })
	})
}

// IfMounted calls use with the image's files, and keeps the image mounted meanwhile.
func (i *Image) IfMounted(use func(root *os.Root) error) (mounted bool, err error) {
	i.mu.RLock()
	defer i.mu.RUnlock()
	if mounted, err = i.isMounted(); !mounted || err != nil {
		return mounted, err
	}
	return true, WithRoot(i.Path(""), use)
}

// HasFailed reports whether the mounted image has turned read-only after an error.
func (i *Image) HasFailed() bool {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.Store.Pool.HasFailed(i.record.GUID, i.Path(""))
}

// EmptyJournal makes a fork smaller: most of what a start and a stop write is the journal.
func (i *Image) EmptyJournal() {
	i.mu.RLock()
	defer i.mu.RUnlock()
	i.Store.Pool.EmptyJournal(i.record.GUID, i.Path(""))
}

// SettleJournal spares the next clone a long replay of the journal.
func (i *Image) SettleJournal() error {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.Store.Pool.SettleJournal(i.record.GUID, i.Path(""))
}

// Flush makes the contents of the mounted image durable.
func (i *Image) Flush() error {
	dir, err := os.Open(i.Path(""))
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}

// Trim discards the blocks that the mounted image has freed, so that no deleted data stays in its file.
func (i *Image) Trim() error {
	if err := i.Flush(); err != nil { // Blocks are free once that is committed.
		return err
	}
	dir, err := os.Open(i.Path(""))
	if err != nil {
		return err
	}
	defer dir.Close()
	const fitrim = 0xc0185879 // From linux/fs.h.
	everything := struct{ start, length, minLength uint64 }{length: math.MaxUint64}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), fitrim, uintptr(unsafe.Pointer(&everything))); errno != 0 {
		return os.NewSyscallError("trim the image", errno)
	}
	return nil
}
