package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
)

const (
	maxDepth = 200
	// maxPath leaves room for one more name within the kernel's limit.
	maxPath  = 3800
	maxNames = 2_000_000
)

// ErrTooMuch means that a fork has more changes than can be listed.
var ErrTooMuch = errors.New("too much has changed to be listed")

// walk visits each path beneath top in either tree, in order, a folder before what
// it holds. It opens no file. A folder that it does not enter has Hold set.
func walk(ctx context.Context, before, after Tree, top string, visit func(Change) error) error {
	return walker{ctx, visit}.enter(before, after, top, "", 1)
}

type walker struct {
	ctx   context.Context
	visit func(Change) error
}

func (w walker) folder(before, after Tree, dir string, depth int) error {
	old, oldErr := before.names()
	names, err := after.names()
	if err := errors.Join(oldErr, err); err != nil {
		return fmt.Errorf("list %s: %w", Quote(dir+"/"), err)
	}
	names = append(names, old...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := w.entry(before, after, path.Join(dir, name), depth); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) entry(before, after Tree, unsafePath string, depth int) error {
	name := path.Base(unsafePath)
	old, oldErr := before.child(name)
	now, err := after.child(name)
	if err := errors.Join(oldErr, err, context.Cause(w.ctx)); err != nil {
		return err
	}
	change := Change{Path: unsafePath, Old: old, New: now}
	isFolder := old.IsFolder() || now.IsFolder()
	if isFolder && (depth >= maxDepth || len(unsafePath) > maxPath) {
		change.Hold = TooDeep
	}
	if err := w.visit(change); err != nil || !isFolder || change.Hold != "" {
		return err
	}
	return w.enter(before, after, name, unsafePath, depth+1)
}

// enter walks the folders of that name, and calls them dir.
func (w walker) enter(before, after Tree, name, dir string, depth int) error {
	before, err := before.folderIfAny(name)
	if err != nil {
		return err
	}
	defer before.Close()
	if after, err = after.folderIfAny(name); err != nil {
		return err
	}
	defer after.Close()
	return w.folder(before, after, dir, depth)
}

// folderIfAny returns an empty tree where there is no folder.
func (t Tree) folderIfAny(unsafePath string) (Tree, error) {
	if t.File == nil {
		return Tree{}, nil
	}
	folder, err := t.folder(unsafePath)
	if isAbsent(err) {
		return Tree{}, nil
	}
	return folder, err
}

func (t Tree) names() ([]string, error) {
	if t.File == nil {
		return nil, nil
	}
	names, err := t.Readdirnames(maxNames + 1)
	if len(names) > maxNames {
		return nil, fmt.Errorf("%w: a folder has more than %d entries", ErrTooMuch, maxNames)
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return names, err
}
