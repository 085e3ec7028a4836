package volume

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/internal/durable"
)

// reflinks keeps each image in a plain folder and clones the file, in time that grows with its extents.
type reflinks struct{}

func (reflinks) create(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(dir))
}

func (r reflinks) clone(from, to string) error {
	if err := r.create(to); err != nil {
		return err
	}
	draft, err := os.OpenFile(filepath.Join(to, draftName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = withFile(filepath.Join(from, imageName), func(source int) error {
		return uninterrupted(func() error { return unix.IoctlFileClone(int(draft.Fd()), source) })
	})
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return durable.Rename(draft.Name(), filepath.Join(to, imageName))
}

func (reflinks) remove(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(dir))
}

// xfsFinishRemovals waits for XFS to free the blocks of deleted files, which it does in the
// background, even past a sync. XFS_IOC_FREE_EOFBLOCKS ends with that wait.
func xfsFinishRemovals(dir string) error {
	const freeEOFBlocks = 0x8080583a
	request := struct {
		version uint32
		_       [124]byte
	}{version: 1}
	return withFile(dir, func(fd int) error { return ioctl(fd, freeEOFBlocks, &request) })
}

// requireReflinks tries a clone between two nameless files, since XFS can be made without the feature.
func requireReflinks(dir string) (retErr error) {
	var fds [2]int
	for i := range fds {
		f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
		if err != nil {
			return err
		}
		defer func() { retErr = errors.Join(retErr, f.Close()) }()
		fds[i] = int(f.Fd())
	}
	if err := unix.IoctlFileClone(fds[0], fds[1]); err != nil {
		return fmt.Errorf("%w: it is XFS without reflinks (%w)", ErrCannotClone, err)
	}
	return nil
}

// From linux/fiemap.h.
const (
	fiemapRequest = 0xc020660b
	fiemapLast    = 0x1
	fiemapUnknown = 0x2 // The data has no place on disk yet.
)

type fiemap struct {
	start, length          uint64
	_, mapped, capacity, _ uint32
	extents                [1024]struct {
		logical, physical, length uint64
		_                         [2]uint64
		flags                     uint32
		_                         [3]uint32
	}
}

func (reflinks) extents(image int, visit func(start, length uint64)) error {
	for request := new(fiemap); ; {
		request.length, request.capacity = math.MaxInt64-request.start, uint32(len(request.extents))
		if err := ioctl(image, fiemapRequest, request); err != nil || request.mapped == 0 {
			return err
		}
		for _, e := range request.extents[:request.mapped] {
			if e.flags&fiemapUnknown == 0 {
				visit(e.physical, e.length)
			}
			if request.start = e.logical + e.length; e.flags&fiemapLast != 0 {
				return nil
			}
		}
	}
}
