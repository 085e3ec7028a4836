package volume

import (
	"math"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"bulkhead/internal/crashpoint"
)

// From linux/btrfs.h.
const (
	btrfsSnapCreate   = 0x50009401
	btrfsResize       = 0x50009403
	btrfsSync         = 0x9408
	btrfsSubvolCreate = 0x5000940e
	btrfsSnapDestroy  = 0x5000940f
	btrfsTreeSearch   = 0xd0009411
	btrfsFSInfo       = 0x8400941f
)

type btrfsVolArgs struct {
	fd   int64
	name [4088]byte
}

// btrfsCall makes a request of the folder dir. source is a snapshot's origin, and otherwise 0.
func btrfsCall(op string, request uintptr, dir, name string, source int) error {
	args := btrfsVolArgs{fd: int64(source)}
	copy(args.name[:], name)
	if err := withFile(dir, func(fd int) error { return ioctl(fd, request, &args) }); err != nil {
		return &os.PathError{Op: op, Path: filepath.Join(dir, name), Err: err}
	}
	crashpoint.Pass()
	return nil
}

// subvolumes keeps each image in a btrfs subvolume, which a snapshot clones in constant time.
type subvolumes struct{}

func (subvolumes) create(dir string) error {
	return btrfsCall("create subvolume", btrfsSubvolCreate, filepath.Dir(dir), filepath.Base(dir), 0)
}

func (subvolumes) clone(from, to string) error {
	return withFile(from, func(source int) error {
		return btrfsCall("snapshot", btrfsSnapCreate, filepath.Dir(to), filepath.Base(to), source)
	})
}

func (subvolumes) remove(dir string) error {
	if err := btrfsCall("delete subvolume", btrfsSnapDestroy, filepath.Dir(dir), filepath.Base(dir), 0); err != nil {
		return err
	}
	return btrfsCommit(filepath.Dir(dir))
}

// btrfsCommit makes changes durable, hands back freed space, and wakes the thread that clears deleted subvolumes.
func btrfsCommit(dir string) error {
	return withFile(dir, func(fd int) error { return ioctl[byte](fd, btrfsSync, nil) })
}

// btrfsCleaned returns EBUSY while the kernel has deleted subvolumes left to clear. Each has an orphan item in the root tree.
func btrfsCleaned(dir string) error {
	const rootTree, orphanObject, orphanItem = 1, math.MaxUint64 - 4, 48
	search := struct {
		tree, minObject, maxObject, minOffset, maxOffset, minTransaction, maxTransaction uint64
		minType, maxType, items                                                          uint32
		_                                                                                [4096 - 68]byte
	}{
		tree: rootTree, minObject: orphanObject, maxObject: orphanObject, maxOffset: math.MaxUint64,
		maxTransaction: math.MaxUint64, minType: orphanItem, maxType: orphanItem, items: 1,
	}
	err := withFile(dir, func(fd int) error { return ioctl(fd, btrfsTreeSearch, &search) })
	if err == nil && search.items > 0 {
		return unix.EBUSY
	}
	return err
}

// btrfsUncommitted returns the space that writes have taken since the last commit. statfs goes on calling
// it free for up to half a minute, in which a fast disk writes many gigabytes.
func btrfsUncommitted(dir string) (int64, error) {
	sysfs, err := btrfsSysfs(dir)
	if err != nil {
		return 0, err
	}
	var sum int64
	for _, counter := range []string{"bytes_reserved", "bytes_may_use", "bytes_pinned"} {
		bytes, err := readNumber(filepath.Join(sysfs, "allocation/data", counter))
		if err != nil {
			return 0, err
		}
		sum += bytes
	}
	return sum, nil
}

// btrfsSysfs returns the folder in which the kernel describes dir's filesystem.
func btrfsSysfs(dir string) (string, error) {
	var info struct {
		_    [16]byte
		fsid [16]byte
		_    [992]byte
	}
	err := withFile(dir, func(fd int) error { return ioctl(fd, btrfsFSInfo, &info) })
	return "/sys/fs/btrfs/" + uuid.UUID(info.fsid).String(), err
}
