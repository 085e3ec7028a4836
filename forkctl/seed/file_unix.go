//go:build linux || darwin

package seed

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// neverBlock keeps open from waiting on a pipe that has taken a file's place.
const neverBlock = unix.O_NONBLOCK

// sharedID identifies a file that has more than one name.
func sharedID(info fs.FileInfo) (id fileID, shared bool) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || info.IsDir() || stat.Nlink < 2 {
		return fileID{}, false
	}
	return fileID{uint64(stat.Dev), stat.Ino}, true //nolint:unconvert // Dev is narrower on macOS.
}

// nextData finds the first run of data between offset and size. With none left, both results are size.
func nextData(file *os.File, offset, size int64) (start, end int64, err error) {
	start, err = file.Seek(offset, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size, size, nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOTSUP): // This file system tells of no holes.
		return offset, size, nil
	case err != nil:
		return 0, 0, err
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	return min(start, size), min(end, size), err
}
