package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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

// Holds returns those of the values, by key, that the file has anywhere in it. It reads no holes.
func (e Entry) Holds(ctx context.Context, values map[string][]byte) (keys []string, err error) {
	const stride = 4 << 20
	var overlap int64
	for _, value := range values {
		overlap = max(overlap, int64(len(value)))
	}
	err = e.withFile(unix.O_RDONLY, func(fd int, size int64) error {
		var window []byte
		for offset := int64(0); offset < size && ctx.Err() == nil; {
			start, end, err := nextData(fd, offset)
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			offset = min(end, start+stride)
			length := int(min(end, offset+overlap) - start)
			if window, err = readAt(fd, slices.Grow(window[:0], length)[:length], start); err != nil {
				return err
			}
			for key, value := range values {
				if !slices.Contains(keys, key) && bytes.Contains(window, value) {
					keys = append(keys, key)
				}
			}
		}
		return context.Cause(ctx)
	})
	slices.Sort(keys)
	return keys, err
}

func nextData(fd int, offset int64) (start, end int64, err error) {
	if start, err = unix.Seek(fd, offset, unix.SEEK_DATA); err == nil {
		end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	}
	if errors.Is(err, unix.ENXIO) {
		err = io.EOF
	}
	return start, end, err
}
