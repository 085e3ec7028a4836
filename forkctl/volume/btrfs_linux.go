package volume

import (
	"cmp"
	"encoding/binary"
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
	btrfsRootTree     = 1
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
	const orphanObject, orphanItem = math.MaxUint64 - 4, 48
	var busy error
	err := withFile(dir, func(fd int) error {
		return searchTree(fd, btrfsRootTree, orphanObject, orphanItem, 0, func(uint64, []byte) { busy = unix.EBUSY })
	})
	return cmp.Or(err, busy)
}

// extents does not use FIEMAP, which on btrfs looks for each extent in every other snapshot.
func (subvolumes) extents(image int, visit func(start, length uint64)) error {
	return searchExtents(image, 0, func(_ uint64, e fileExtent) {
		if e.onDisk != 0 { // It is no hole.
			visit(e.onDisk+e.offset, e.length)
		}
	})
}

// fileExtent says that length bytes of a file lie at offset in the extent that begins at onDisk.
type fileExtent struct{ generation, onDisk, offset, length uint64 }

// searchExtents is searchTree for a file's extents, each with its position in the file.
func searchExtents(file int, since uint64, visit func(position uint64, e fileExtent)) error {
	const onDiskAt, offsetAt, lengthAt, size = 21, 37, 45, 53
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil {
		return err
	}
	return searchTree(file, 0, stat.Ino, btrfsExtentData, since, func(position uint64, item []byte) {
		if number := binary.LittleEndian.Uint64; len(item) == size { // Only a tiny file lies in the item itself.
			visit(position, fileExtent{number(item), number(item[onDiskAt:]), number(item[offsetAt:]), number(item[lengthAt:])})
		}
	})
}

// searchTree visits an object's items of one type, but for those in nodes that have not been written since a transaction.
// Tree 0 is the file's own subvolume.
func searchTree(file int, tree, object uint64, itemType uint32, since uint64, visit func(offset uint64, item []byte)) error {
	var args struct {
		tree, minObject, maxObject, minOffset, maxOffset, minTransaction, maxTransaction uint64
		minType, maxType, items                                                          uint32
		_                                                                                [36]byte
		found                                                                            [3992]byte
	}
	args.tree, args.minObject, args.maxObject, args.minType, args.maxType = tree, object, object, itemType, itemType
	args.maxOffset, args.minTransaction, args.maxTransaction = math.MaxUint64, since, math.MaxUint64
	for {
		args.items = math.MaxUint32
		if err := ioctl(file, btrfsTreeSearch, &args); err != nil || args.items == 0 {
			return err
		}
		const offsetAt, lengthAt, headerSize = 16, 28, 32
		rest := args.found[:]
		for range args.items {
			offset, end := binary.NativeEndian.Uint64(rest[offsetAt:]), headerSize+binary.NativeEndian.Uint32(rest[lengthAt:])
			visit(offset, rest[headerSize:end])
			args.minOffset, rest = offset+1, rest[end:]
		}
	}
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
