// Package tree walks, reads and empties the files of a folder that someone else
// writes. It never leaves the folder, and never waits on a pipe.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// ErrLeadsOut is a path that a symlink takes out of the tree, or round in a circle.
var ErrLeadsOut = errors.New("passes a symlink that leads to nothing in the folder")

// Tree is an open folder.
type Tree struct {
	*os.Root
	// At is the folder's path as its users see it, and so as absolute symlinks spell it. It may be unknown.
	At string
}

// Present drops the error for a file that is not there.
func Present(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// Resolve returns the path without symlinks that name leads to. It need not exist.
func (t Tree) Resolve(name string) (string, error) {
	if t.At == "" {
		t.At = "/\x00" // No symlink can spell it.
	}
	resolved, err := securejoin.SecureJoinVFS("/", t.At+"/"+name, seenFromInside(t))
	inside, found := seenFromInside(t).relative(resolved)
	if errors.Is(err, unix.ELOOP) || err == nil && !found {
		return "", fmt.Errorf("%q %w", name, ErrLeadsOut)
	}
	return inside, err
}

// seenFromInside is a file system that has nothing but the tree.
type seenFromInside Tree

func (s seenFromInside) relative(name string) (string, bool) {
	rest, found := strings.CutPrefix(path.Clean(name)+"/", s.At+"/")
	return path.Clean(rest), found
}

func (s seenFromInside) Lstat(name string) (fs.FileInfo, error) {
	if inside, found := s.relative(name); found {
		return s.Root.Lstat(inside)
	}
	return nil, fs.ErrNotExist
}

func (s seenFromInside) Readlink(name string) (string, error) {
	inside, _ := s.relative(name) // Lstat has found it.
	return s.Root.Readlink(inside)
}

// openFolder lists without a look at each entry, which a folder of an os.Root takes.
func (t Tree) openFolder(name string) (*os.File, error) {
	inRoot, err := t.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer inRoot.Close()
	return Entry{Path: name, folder: int(inRoot.Fd()), name: "."}.openFolder()
}

// Find calls use with what name leads to.
func (t Tree) Find(name string, use func(Entry) error) error {
	resolved, err := t.Resolve(name)
	if err != nil {
		return err
	}
	folder, err := t.openFolder(path.Dir(resolved))
	if err != nil {
		return err
	}
	defer folder.Close()
	entry := Entry{Path: resolved, folder: int(folder.Fd()), name: path.Base(resolved)}
	if err := entry.look(); err != nil {
		return err
	}
	return use(entry)
}

// ReadUpTo returns the start of the regular file that name leads to.
func (t Tree) ReadUpTo(name string, limit int64) (content []byte, err error) {
	err = t.Find(name, func(e Entry) (err error) {
		content, err = e.ReadUpTo(limit)
		return err
	})
	return content, err
}
