// Package tree reads and empties the files of a folder that someone else
// writes. It never leaves the folder, and never waits on a pipe.
package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxDepth = 256

// Tree is an open folder.
type Tree struct {
	*os.Root
}

// Open implements fs.FS.
func (t Tree) Open(name string) (fs.File, error) {
	return t.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// Stat implements fs.StatFS, without following a last symlink, so that fs.Glob finds those too.
func (t Tree) Stat(name string) (fs.FileInfo, error) { return t.Lstat(name) }

// OpenRegular opens a file, and refuses anything else.
func (t Tree) OpenRegular(name string, flag int) (*os.File, error) {
	file, err := t.OpenFile(name, flag|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return file, nil
}

// ReadUpTo returns the start of a regular file.
func (t Tree) ReadUpTo(name string, limit int64) ([]byte, error) {
	file, err := t.OpenRegular(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// Walk visits all beneath dir that is not a folder, and enters the folders that skip lets pass. What vanishes meanwhile is left out.
func (t Tree) Walk(ctx context.Context, dir string, skip func(name string) bool, visit func(name string, info fs.FileInfo) error) error {
	if strings.Count(dir, "/") > maxDepth {
		return fmt.Errorf("%.100s… is more than %d folders deep", dir, maxDepth)
	}
	entries, err := fs.ReadDir(struct{ fs.FS }{t}, dir)
	if err := errors.Join(Present(err), context.Cause(ctx)); err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil:
		case !entry.IsDir():
			err = visit(name, info)
		case skip == nil || !skip(name):
			err = t.Walk(ctx, name, skip, visit)
		}
		if Present(err) != nil {
			return err
		}
	}
	return nil
}

// Present drops the error for a file that is not there.
func Present(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// Match visits the regular files that a glob names, or that lie in a folder that it names. It follows symlinks.
func (t Tree) Match(ctx context.Context, glob string, visit func(name string, info fs.FileInfo) error) error {
	names, err := fs.Glob(t, glob)
	if err != nil {
		return err
	}
	if !slices.Contains(names, glob) { // A name may have [ in it. And Glob says nothing of a link that leads out.
		names = append(names, glob)
	}
	ifRegular := func(name string, _ fs.FileInfo) error {
		if target, err := t.Root.Stat(name); err == nil && target.Mode().IsRegular() {
			return visit(name, target)
		}
		return nil
	}
	for _, name := range names {
		info, err := t.Root.Stat(name)
		if err == nil && info.IsDir() {
			err = t.Walk(ctx, name, nil, ifRegular)
		} else if err == nil {
			err = ifRegular(name, info)
		}
		if Present(err) != nil {
			return err
		}
	}
	return nil
}

// Holds returns those of the values, by key, that a file has anywhere in it.
func (t Tree) Holds(ctx context.Context, name string, values map[string][]byte) (keys []string, _ error) {
	file, err := t.OpenRegular(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	overlap := 0
	for _, value := range values {
		overlap = max(overlap, len(value))
	}
	const stride = 4 << 20
	window := make([]byte, min(info.Size(), int64(stride+overlap)))
	for offset := int64(0); offset < info.Size() && ctx.Err() == nil; offset += stride {
		if offset, err = file.Seek(offset, unix.SEEK_DATA); err != nil { // Only a hole is left.
			break
		}
		n, err := file.ReadAt(window, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		for key, value := range values {
			if !slices.Contains(keys, key) && bytes.Contains(window[:n], value) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys, context.Cause(ctx)
}
