package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Entry is one name in a folder. It can be opened only during the call that it was given to.
type Entry struct {
	Path string
	unix.Stat_t

	folder int
	name   string
}

// Name returns the last part of the path.
func (e Entry) Name() string { return e.name }

// IsFile reports whether the entry is a regular file.
func (e Entry) IsFile() bool { return e.Mode&unix.S_IFMT == unix.S_IFREG }

// IsFolder reports whether the entry is one.
func (e Entry) IsFolder() bool { return e.Mode&unix.S_IFMT == unix.S_IFDIR }

func (e Entry) isSymlink() bool { return e.Mode&unix.S_IFMT == unix.S_IFLNK }

func (e Entry) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.300q: %w", action, e.Path, err)
}

func (e *Entry) look() error {
	return e.failed("look at", unix.Fstatat(e.folder, e.name, &e.Stat_t, unix.AT_SYMLINK_NOFOLLOW))
}

func (e Entry) openFolder() (*os.File, error) {
	fd, err := unix.Openat(e.folder, e.name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, e.failed("open", err)
	}
	return os.NewFile(uintptr(fd), e.name), nil
}

// withFile refuses anything but a regular file. An os.File would take four more system calls.
func (e Entry) withFile(flags int, use func(fd int, size int64) error) error {
	fd, err := unix.Openat(e.folder, e.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return e.failed("open", err)
	}
	defer unix.Close(fd)
	var opened unix.Stat_t
	if err := unix.Fstat(fd, &opened); err != nil || opened.Mode&unix.S_IFMT != unix.S_IFREG {
		return fmt.Errorf("%.300q is not a regular file", e.Path)
	}
	return e.failed("read", use(fd, opened.Size))
}

// readAt fills buffer, unless the file ends first.
func readAt(fd int, buffer []byte, offset int64) ([]byte, error) {
	for filled := 0; filled < len(buffer); {
		n, err := unix.Pread(fd, buffer[filled:], offset+int64(filled))
		if n <= 0 {
			return buffer[:filled], err
		}
		filled += n
	}
	return buffer, nil
}

// ReadUpTo returns the start of the file.
func (e Entry) ReadUpTo(limit int64) (content []byte, err error) {
	err = e.withFile(unix.O_RDONLY, func(fd int, size int64) (err error) {
		content, err = readAt(fd, make([]byte, min(size, limit)), 0)
		return err
	})
	return content, err
}

// Empty leaves the file with no content.
func (e Entry) Empty() error {
	return e.withFile(unix.O_WRONLY|unix.O_TRUNC, func(int, int64) error { return nil })
}

// Window is a piece of a file.
type Window struct {
	Offset int64
	Bytes  []byte
	// Own is how many of the bytes the next window does not have as well.
	Own int
}

// Windows passes the file to visit in pieces of a MiB, each followed by overlap bytes of the next,
// until visit returns fs.SkipAll. It reads no holes. A window is valid only during the call.
func (e Entry) Windows(ctx context.Context, overlap int, visit func(Window) error) error {
	const stride = 1 << 20
	return e.withFile(unix.O_RDONLY|unix.O_NOATIME, func(fd int, size int64) (err error) {
		var buffer []byte
		for offset := int64(0); offset < size && ctx.Err() == nil; {
			start, end := offset, size
			if e.Blocks*512 < size { // It may have holes.
				if start, end, err = nextData(fd, offset); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
			}
			offset = min(end, start+stride)
			length := int(min(end, offset+int64(overlap)) - start)
			if buffer, err = readAt(fd, slices.Grow(buffer[:0], length)[:length], start); err != nil {
				return err
			}
			if err := visit(Window{start, buffer, min(int(offset-start), len(buffer))}); errors.Is(err, fs.SkipAll) {
				return nil
			} else if err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
}

// Holds returns those of the values, by key, that the file has anywhere in it.
func (e Entry) Holds(ctx context.Context, values map[string][]byte) (keys []string, err error) {
	var overlap int
	for _, value := range values {
		overlap = max(overlap, len(value))
	}
	err = e.Windows(ctx, overlap, func(window Window) error {
		for key, value := range values {
			if !slices.Contains(keys, key) && bytes.Contains(window.Bytes, value) {
				keys = append(keys, key)
			}
		}
		return nil
	})
	slices.Sort(keys)
	return keys, err
}

// Open lends out the file, for reading or with os.O_RDWR. It keeps its times of access and modification.
func (e Entry) Open(flags int, use func(*os.File) error) error {
	return e.withFile(flags|unix.O_NOATIME, func(fd int, _ int64) error {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(own), e.name)
		if err := errors.Join(use(file), file.Close()); err != nil || flags == os.O_RDONLY {
			return err
		}
		return unix.UtimesNanoAt(e.folder, e.name, []unix.Timespec{e.Atim, e.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Remove deletes a name that is no folder.
func (e Entry) Remove() error { return e.failed("remove", unix.Unlinkat(e.folder, e.name, 0)) }

func nextData(fd int, offset int64) (start, end int64, err error) {
	if start, err = unix.Seek(fd, offset, unix.SEEK_DATA); err == nil {
		end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	}
	if errors.Is(err, unix.ENXIO) {
		err = io.EOF
	}
	return start, end, err
}
