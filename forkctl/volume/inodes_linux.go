package volume

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sort"
)

// InodeSet is a set of inode numbers.
type InodeSet struct {
	// runs are in order, and do not overlap.
	runs []inodeRun
}

type inodeRun struct{ first, last uint32 }

// Has reports whether the set holds an inode.
func (s *InodeSet) Has(inode uint32) bool {
	i := sort.Search(len(s.runs), func(i int) bool { return s.runs[i].last >= inode })
	return i < len(s.runs) && s.runs[i].first <= inode
}

// inodeTables says where on its device an ext4 keeps its inodes.
type inodeTables struct {
	inodeSize, perGroup int64
	// tables are in the order of their offsets.
	tables []inodeTable
}

type inodeTable struct {
	offset     int64
	firstInode uint32
}

// readInodeTables returns errors.ErrUnsupported for a layout other than the one that images are made with.
// Growing one by a factor of a thousand or more scatters its group descriptors (meta_bg).
func readInodeTables(device io.ReaderAt) (inodeTables, error) {
	const metaGroups, wide = 0x10, 0x80 // In s_feature_incompat.
	super := make([]byte, 1024)
	if _, err := device.ReadAt(super, 1024); err != nil {
		return inodeTables{}, err
	}
	le := binary.LittleEndian
	inodes, perGroup, features := int64(le.Uint32(super)), int64(le.Uint32(super[0x28:])), le.Uint32(super[0x60:])
	inodeSize, descriptorSize := int64(le.Uint16(super[0x58:])), int64(le.Uint16(super[0xfe:]))
	if 1024<<le.Uint32(super[0x18:]) != blockSize || features&(metaGroups|wide) != wide || descriptorSize != 64 {
		return inodeTables{}, errors.ErrUnsupported
	}
	descriptors := make([]byte, inodes/perGroup*descriptorSize)
	if _, err := device.ReadAt(descriptors, blockSize); err != nil {
		return inodeTables{}, err
	}
	found := inodeTables{inodeSize: inodeSize, perGroup: perGroup}
	for descriptor := range slices.Chunk(descriptors, int(descriptorSize)) {
		block := int64(le.Uint32(descriptor[0x08:])) | int64(le.Uint32(descriptor[0x28:]))<<32
		found.tables = append(found.tables, inodeTable{block * blockSize, uint32(int64(len(found.tables))*perGroup + 1)})
	}
	slices.SortFunc(found.tables, func(a, b inodeTable) int { return cmp.Compare(a.offset, b.offset) })
	return found, nil
}

// inodesIn adds the inodes that are stored from start up to end.
func (t inodeTables) inodesIn(start, end int64, to *InodeSet) {
	length := t.inodeSize * t.perGroup
	first := sort.Search(len(t.tables), func(i int) bool { return t.tables[i].offset+length > start })
	for _, table := range t.tables[first:] {
		if table.offset >= end {
			return
		}
		from, upTo := max(start-table.offset, 0), min(end-table.offset, length)
		to.runs = append(to.runs, inodeRun{table.firstInode + uint32(from/t.inodeSize), table.firstInode + uint32((upTo-1)/t.inodeSize)})
	}
}
