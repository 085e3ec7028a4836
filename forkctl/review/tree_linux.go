package review

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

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

// Tree is an open folder, beneath which no symlink is followed.
type Tree struct {
	*os.File
}

// OpenTree opens a folder whose path can be trusted.
func OpenTree(dir string) (Tree, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	return Tree{file}, err
}

func (t Tree) fd() int { return int(t.Fd()) }

// open never waits for the other end of a FIFO.
func (t Tree) open(unsafePath string, flags uint64) (*os.File, error) {
	fd, err := unix.Openat2(t.fd(), unsafePath, &unix.OpenHow{
		Flags:   flags | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", Quote(unsafePath), err)
	}
	return os.NewFile(uintptr(fd), Quote(unsafePath)), nil
}

func (t Tree) folder(unsafePath string) (Tree, error) {
	file, err := t.open(unsafePath, unix.O_DIRECTORY)
	return Tree{file}, err
}

// at calls use with the folder that holds a path, and the name in it.
func (t Tree) at(unsafePath string, use func(folder Tree, name string) error) error {
	folder, err := t.folder(path.Dir(unsafePath))
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(folder, path.Base(unsafePath))
}

// isAbsent holds for a path that is missing, or lies behind something that is no folder.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// child describes a name in the folder itself. A folder that is not open is empty.
func (t Tree) child(name string) (Node, error) {
	if t.File == nil {
		return Node{}, nil
	}
	var st unix.Stat_t
	if err := unix.Fstatat(t.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW); isAbsent(err) {
		return Node{}, nil
	} else if err != nil {
		return Node{}, fmt.Errorf("look at %s: %w", Quote(name), err)
	}
	return Node{Mode: st.Mode, UID: st.Uid, GID: st.Gid, Size: st.Size, Inode: st.Ino, Changed: st.Ctim.Nano(), Modified: st.Mtim.Nano()}, nil
}

func (t Tree) node(unsafePath string) (found Node, err error) {
	err = t.at(unsafePath, func(folder Tree, name string) error {
		found, err = folder.child(name)
		return err
	})
	if isAbsent(err) {
		return Node{}, nil
	}
	return found, err
}

// content returns a file's bytes or a symlink's target, and no more than the node says there are.
func (t Tree) content(unsafePath string, n Node) ([]byte, error) {
	switch {
	case n.isSymlink():
		target := make([]byte, n.Size+1)
		err := t.at(unsafePath, func(folder Tree, name string) error {
			length, err := unix.Readlinkat(folder.fd(), name, target)
			target = target[:max(0, length)]
			return err
		})
		return target, err
	case n.isFile():
		file, err := t.open(unsafePath, unix.O_RDONLY)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is no longer a file", file.Name())
		}
		content := bytes.NewBuffer(make([]byte, 0, n.Size+bytes.MinRead))
		_, err = content.ReadFrom(io.LimitReader(file, n.Size))
		return content.Bytes(), err
	default:
		return nil, nil
	}
}
