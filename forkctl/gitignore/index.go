package gitignore

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
)

// maxTrackedBytes bounds the paths of an index, which version 4 compresses.
const maxTrackedBytes = 256 << 20

// Tracked are the paths in git's index, in order. Git ignores none of them.
type Tracked []string

// Has reports whether a path, or anything beneath it, is tracked.
func (t Tracked) Has(name string) bool {
	_, found := slices.BinarySearch(t, name)
	i, _ := slices.BinarySearch(t, name+"/")
	return found || i < len(t) && strings.HasPrefix(t[i], name+"/")
}

// ParseIndex reads versions 2 to 4 of the format in gitformat-index(5). It returns nil for anything else.
func ParseIndex(index []byte) Tracked {
	// The file does not say which hash its repository uses. With the wrong size, the names' lengths do not add up.
	if tracked := parseIndex(index, sha1.Size); tracked != nil {
		return tracked
	}
	return parseIndex(index, sha256.Size)
}

func parseIndex(index []byte, hashSize int) (tracked Tracked) {
	const headerSize, statSize, extendedFlag, lengthMask = 12, 40, 0x4000, 0xfff
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil
	}
	version, rest, previous, total := binary.BigEndian.Uint32(index[4:]), index[headerSize:], "", 0
	for range binary.BigEndian.Uint32(index[8:]) {
		at := statSize + hashSize + 2
		if len(rest) < at+2 {
			return nil
		}
		flags, name := binary.BigEndian.Uint16(rest[at-2:]), ""
		if flags&extendedFlag != 0 {
			at += 2
		}
		if version == 4 {
			strip, size := offsetVarint(rest[at:])
			if size == 0 || strip > len(previous) {
				return nil
			}
			name, at = previous[:len(previous)-strip], at+size
		}
		suffix, _, ended := bytes.Cut(rest[at:], []byte{0})
		name, at = name+string(suffix), at+len(suffix)+1
		if version != 4 {
			at = (at + 7) &^ 7
		}
		if total += len(name); !ended || at > len(rest) || int(flags&lengthMask) != min(len(name), lengthMask) || total > maxTrackedBytes {
			return nil
		}
		tracked, previous, rest = append(tracked, name), name, rest[at:]
	}
	slices.Sort(tracked)
	return tracked
}

// offsetVarint returns a size of 0 for a number that is cut short or too large.
func offsetVarint(encoded []byte) (value, size int) {
	for i, b := range encoded[:min(len(encoded), 4)] {
		if value |= int(b & 0x7f); b < 0x80 {
			return value, i + 1
		}
		value = (value + 1) << 7
	}
	return 0, 0
}
