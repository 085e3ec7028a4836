package volume

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	maxSpareBlocks   = 64 << 20 / blockSize
	maxReleaseBlocks = 8 << 20 / blockSize
)

// spareBlocks returns how many of a filesystem's free blocks to hold back: a sixteenth of
// its size and at most 64 MiB, but so that up to 8 MiB, or half of them, can be used.
func spareBlocks(total, free uint64) uint64 {
	return min(total/16, maxSpareBlocks, free-min(free/2, maxReleaseBlocks))
}

// KeepSpare holds back some of a mounted image's space, so that its users cannot fill it to the last
// block, and releases a little of that if they have filled the rest. dockerd then has room to start.
//
// It sets ext4's reserved_clusters, which binds root too, and lasts only as long as the mount.
func KeepSpare(at string) error {
	var file unix.Stat_t
	var fs unix.Statfs_t
	if err := unix.Stat(at, &file); err != nil {
		return &os.PathError{Op: "stat", Path: at, Err: err}
	}
	if err := unix.Statfs(at, &fs); err != nil {
		return &os.PathError{Op: "statfs", Path: at, Err: err}
	}
	device, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(file.Dev), unix.Minor(file.Dev)))
	if err != nil {
		return err
	}
	setting := filepath.Join("/sys/fs/ext4", filepath.Base(device), "reserved_clusters")
	return os.WriteFile(setting, strconv.AppendUint(nil, spareBlocks(fs.Blocks, fs.Bfree), 10), 0)
}
