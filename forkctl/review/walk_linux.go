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

// walk visits each path that is in either tree, in order, a folder before what
// it holds. It opens no file. A folder that it does not enter has Hold set.
func walk(ctx context.Context, before, after Tree, visit func(Change) error) error {
	return walker{ctx, visit}.folder(before, after, "", 1)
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
	before, oldErr = before.folderIfAny(name)
	defer before.Close()
	after, err = after.folderIfAny(name)
	defer after.Close()
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	return w.folder(before, after, unsafePath, depth+1)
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
	if _, err := t.Seek(0, io.SeekStart); err != nil {
		return nil, err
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
