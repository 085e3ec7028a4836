package review

import (
	"crypto/sha256"

	"golang.org/x/sys/unix"
)

// Node is what stands at a path. The zero value is nothing.
type Node struct {
	// Mode holds the type too, as in stat(2).
	Mode     uint32 `json:"mode"`
	UID      uint32 `json:"uid"`
	GID      uint32 `json:"gid"`
	Size     int64  `json:"size"`
	Inode    uint64 `json:"inode"`
	Changed  int64  `json:"changed"`
	Modified int64  `json:"modified"`
	// Sum is the SHA-256 of a file's content or a symlink's target, if that was read.
	Sum [sha256.Size]byte `json:"-"`
}

func nodeOf(st *unix.Stat_t) Node {
	return Node{Mode: st.Mode, UID: st.Uid, GID: st.Gid, Size: st.Size, Inode: st.Ino, Changed: st.Ctim.Nano(), Modified: st.Mtim.Nano()}
}

// Exists reports whether anything is there.
func (n Node) Exists() bool { return n.Mode != 0 }

// IsFolder reports whether the node is one.
func (n Node) IsFolder() bool { return n.format() == unix.S_IFDIR }

// Permissions returns the mode without the type.
func (n Node) Permissions() uint32 { return n.Mode &^ unix.S_IFMT }

// Type returns file, folder, symlink or special, and "" for nothing.
func (n Node) Type() string {
	switch n.format() {
	case 0:
		return ""
	case unix.S_IFREG:
		return "file"
	case unix.S_IFDIR:
		return "folder"
	case unix.S_IFLNK:
		return "symlink"
	default:
		return "special"
	}
}

func (n Node) format() uint32   { return n.Mode & unix.S_IFMT }
func (n Node) isFile() bool     { return n.format() == unix.S_IFREG }
func (n Node) isSymlink() bool  { return n.format() == unix.S_IFLNK }
func (n Node) hasContent() bool { return n.isFile() || n.isSymlink() }
func (n Node) isSpecial() bool  { return n.Exists() && !n.hasContent() && !n.IsFolder() }

func (n Node) contentSize() int64 {
	if n.hasContent() {
		return n.Size
	}
	return 0
}

func (n Node) sameAttributes(other Node) bool {
	return n.Mode == other.Mode && n.UID == other.UID && n.GID == other.GID
}

// untouched holds if both are one inode in one state. For folders, what is in them does not count.
func (n Node) untouched(other Node) bool {
	return n.sameAttributes(other) && (!n.hasContent() || n.Inode == other.Inode && n.Changed == other.Changed && n.Size == other.Size)
}
