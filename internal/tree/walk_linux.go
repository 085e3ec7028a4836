package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

const (
	maxDepth = 1024
	maxPath  = 16 << 10
	// maxListed bounds the memory for the names of a folder and of those above it.
	maxListed  = 256 << 20
	nameHeader = 16
)

// ErrTooLarge is a tree that cannot be walked.
var ErrTooLarge = errors.New("is too large to go through")

// Walk visits all that lies beneath a folder, in order of names, a folder before what it holds. It follows
// no symlink, and leaves out what vanishes meanwhile. visit may return fs.SkipDir for a folder.
func Walk(ctx context.Context, folder *os.File, visit func(Entry) error) error {
	return walker{ctx: ctx, visit: visit}.folder(folder, "")
}

// Walk is the function of that name for a folder of the tree, with paths from the tree's top.
func (t Tree) Walk(ctx context.Context, dir string, visit func(Entry) error) error {
	folder, err := t.openFolder(dir)
	if err != nil {
		return Present(err)
	}
	defer folder.Close()
	if dir += "/"; dir == "./" {
		dir = ""
	}
	return walker{ctx: ctx, visit: visit}.folder(folder, dir)
}

type walker struct {
	ctx           context.Context
	visit         func(Entry) error
	depth, listed int
}

func (w walker) folder(folder *os.File, prefix string) error {
	if w.depth++; w.depth > maxDepth || len(prefix) > maxPath {
		return fmt.Errorf("%.100q… %w: it is more than %d folders or %d bytes deep", prefix, ErrTooLarge, maxDepth, maxPath)
	}
	names, err := w.list(folder)
	if err != nil {
		return fmt.Errorf("%.300q %w", "./"+prefix, err)
	}
	fd := int(folder.Fd())
	for _, name := range names {
		if w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		if err := w.entry(Entry{Path: prefix + name, folder: fd, name: name}); Present(err) != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func (w *walker) list(folder *os.File) (names []string, _ error) {
	for w.listed <= maxListed {
		more, err := folder.Readdirnames(4096)
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names, nil
		} else if err != nil {
			return nil, fmt.Errorf("cannot be listed: %w", err)
		}
		for _, name := range more {
			w.listed += nameHeader + len(name)
		}
		names = append(names, more...)
	}
	return nil, fmt.Errorf("%w: its names take more than %d MiB", ErrTooLarge, maxListed>>20)
}

func (w walker) entry(e Entry) error {
	if err := e.look(); err != nil {
		return err
	}
	if err := w.visit(e); err != nil || !e.IsFolder() {
		return err
	}
	folder, err := e.openFolder()
	if err != nil {
		return err
	}
	defer folder.Close()
	return w.folder(folder, e.Path+"/")
}
