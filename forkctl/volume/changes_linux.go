package volume

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Mark is a point in the history of an image on btrfs. The zero value is none.
type Mark struct {
	subvolume  [16]byte
	generation uint64
}

// Changes is what has been written to an image since a Mark.
type Changes struct {
	// Inodes holds every inode that has changed, and some of their neighbours. It is nil where that is not known.
	Inodes *InodeSet
	// Now marks this state of the image. For a clone that nobody has written to yet, Origin marks the
	// same state of the image that it was made from.
	Now, Origin Mark
}

// ChangesSince flushes an image that is mounted at a folder, and says what has changed in it. The mark must have
// been made of this image, or of its origin before the image was cloned from that. Others are taken for none.
//
// btrfs stamps each extent of a file with the transaction that wrote it. An image is overwritten in place,
// but never in an extent from before its last snapshot, so whatever was written since has a later stamp.
// The blocks of ext4's inode tables among those name the inodes. No clock is involved, and nothing is watched.
func (p *Pool) ChangesSince(id, at string, since Mark) (changes Changes, _ error) {
	if err := p.flush(at); err != nil {
		return changes, p.explainNoSpace(err)
	}
	if _, isBtrfs := p.folders.(subvolumes); !isBtrfs {
		return changes, nil
	}
	device, err := deviceOf(at)
	if err != nil {
		return changes, err
	}
	err = withFile(p.ImagePath(id), func(image int) error {
		if changes.Now, changes.Origin, err = marksOf(image); err != nil {
			return err
		}
		if since == (Mark{}) || since.subvolume != changes.Now.subvolume && since.subvolume != changes.Origin.subvolume {
			return nil
		}
		// btrfs records a direct write's extent some time after the write has returned. A commit waits for that.
		if err := btrfsCommit(p.folder(id)); err != nil {
			return err
		}
		changes.Inodes, err = changedInodes(image, device, since.generation)
		return err
	})
	if err != nil {
		return Changes{}, fmt.Errorf("find what changed in image %s: %w", id, err)
	}
	return changes, nil
}

// Inherit turns a mark of an image into one of a clone that was made from it afterwards. For any other image it returns none.
func (p *Pool) Inherit(clone string, mark Mark) (inherited Mark, err error) {
	if _, isBtrfs := p.folders.(subvolumes); !isBtrfs || mark == (Mark{}) {
		return inherited, nil
	}
	err = withFile(p.ImagePath(clone), func(image int) error {
		now, origin, err := marksOf(image)
		if origin.subvolume == mark.subvolume && origin.generation >= mark.generation {
			inherited = Mark{now.subvolume, mark.generation}
		}
		return err
	})
	return inherited, err
}

// deviceOf returns the kernel's own node for what is mounted at a folder. A mapping's name in /dev/mapper
// goes as soon as its removal is deferred.
func deviceOf(at string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(at, &stat); err != nil {
		return "", &os.PathError{Op: "stat", Path: at, Err: err}
	}
	described, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	return "/dev/" + filepath.Base(described), err
}

// From linux/btrfs.h and linux/btrfs_tree.h.
const (
	btrfsSubvolInfo = 0x81f8943c
	btrfsRootItem   = 132
	btrfsExtentData = 108
)

// marksOf reads the subvolume's root item, which a snapshot updates on both sides.
func marksOf(file int) (now, origin Mark, err error) {
	const lastSnapshotAt, uuidAt, parentUUIDAt, createdAt = 200, 247, 263, 303
	var info struct {
		tree uint64
		_    [496]byte
	}
	if err := ioctl(file, btrfsSubvolInfo, &info); err != nil {
		return now, origin, err
	}
	err = searchTree(file, btrfsRootTree, info.tree, btrfsRootItem, 0, func(_ uint64, item []byte) {
		now = Mark{[16]byte(item[uuidAt:]), binary.LittleEndian.Uint64(item[lastSnapshotAt:])}
		origin = Mark{[16]byte(item[parentUUIDAt:]), binary.LittleEndian.Uint64(item[createdAt:])}
	})
	return now, origin, err
}

func changedInodes(image int, device string, since uint64) (*InodeSet, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(image, &stat); err != nil {
		return nil, err
	}
	disk, err := os.Open(device)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	size, err := disk.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	const luksHeaderSize = 2 << 20
	header := stat.Size - size
	if header != 0 && header != luksHeaderSize { // It is being resized.
		return nil, nil
	}
	tables, err := readInodeTables(disk)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	changed := &InodeSet{}
	err = searchExtents(image, since+1, func(position uint64, e fileExtent) {
		if e.generation > since {
			start := int64(position) - header
			tables.inodesIn(start, start+int64(e.length), changed)
		}
	})
	slices.SortFunc(changed.runs, func(a, b inodeRun) int { return int(a.first) - int(b.first) })
	return changed, err
}
