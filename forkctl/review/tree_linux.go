package review

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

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

// folderIfAny returns a tree that is not open where there is no folder.
func (t Tree) folderIfAny(unsafePath string) (Tree, error) {
	folder, err := t.folder(unsafePath)
	if isAbsent(err) {
		return Tree{}, nil
	}
	return folder, err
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

// child describes a name in the folder itself.
func (t Tree) child(name string) (Node, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(t.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW); isAbsent(err) {
		return Node{}, nil
	} else if err != nil {
		return Node{}, fmt.Errorf("look at %s: %w", Quote(name), err)
	}
	return nodeOf(&st), nil
}

// Lstat returns the zero Node where there is nothing.
func (t Tree) Lstat(unsafePath string) (found Node, err error) {
	err = t.at(unsafePath, func(folder Tree, name string) error {
		found, err = folder.child(name)
		return err
	})
	if isAbsent(err) {
		return Node{}, nil
	}
	return found, err
}

// Content returns a file's bytes or a symlink's target, and no more than the node says there are.
func (t Tree) Content(unsafePath string, n Node) ([]byte, error) {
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

// Open returns a regular file or a folder, and for anything else only its node.
func (t Tree) Open(unsafePath string) (Node, *os.File, error) {
	node, err := t.Lstat(unsafePath)
	if err != nil || !node.isFile() && !node.IsFolder() {
		return node, nil, err
	}
	file, err := t.open(unsafePath, unix.O_RDONLY)
	return node, file, err
}
