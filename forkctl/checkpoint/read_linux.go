package checkpoint

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/image"
)

// ReadPresent passes use the repo's files. An image that is not mounted stays so.
func (h *History) ReadPresent(ctx context.Context, use func(root *os.Root) error) error {
	if mounted, err := h.image.IfMounted(use); mounted || err != nil {
		return err
	}
	return h.ReadCopy(ctx, h.record.GUID, use)
}

// ReadCopy passes use the files of a read-only clone of source, which is the repo's GUID or an ImageID.
// It is a clone because a mount replays the journal. After a crash the clone is a stray.
func (h *History) ReadCopy(ctx context.Context, source string, use func(root *os.Root) error) (retErr error) {
	id := h.ImageID("view-" + RandomID())
	at := h.image.Store.MountPoint(id)
	defer func() { retErr = errors.Join(retErr, h.image.Store.RemoveCopy(context.WithoutCancel(ctx), id)) }()
	if err := h.Shared(func() error { return h.image.Clone(ctx, source, id) }); err != nil {
		return err
	}
	if err := h.image.MountCopy(ctx, id); err != nil {
		return err
	}
	const inert = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("", at, "", unix.MS_REMOUNT|unix.MS_BIND|inert, ""); err != nil {
		return os.NewSyscallError("mount read-only", err)
	}
	return image.WithRoot(at, use)
}
