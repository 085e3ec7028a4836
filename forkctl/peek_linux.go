package forkctl

import (
	"context"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readImage lends out the repo's files, and leaves an image that is not mounted so.
func (r *Repo) readImage(ctx context.Context, use func(image *os.Root) error) error {
	r.image.RLock()
	mounted, err := r.m.pool.IsMounted(r.guid, r.inImage(""))
	if !mounted && err == nil {
		r.image.RUnlock()
		return r.readCopy(ctx, r.guid, use)
	}
	defer r.image.RUnlock()
	if err != nil {
		return err
	}
	return withRoot(r.inImage(""), use)
}

// readCopy lends out the files of a throw-away clone of the repo's image, or of a checkpoint's.
func (r *Repo) readCopy(ctx context.Context, source string, use func(image *os.Root) error) error {
	return r.withClone(ctx, source, func(at string) error { return withRoot(at, use) })
}

func withRoot(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// trim takes the blocks that the mounted image has freed out of its file.
func (r *Repo) trim() error {
	if err := r.flush(); err != nil { // Blocks are free once that is committed.
		return err
	}
	dir, err := os.Open(r.inImage(""))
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
