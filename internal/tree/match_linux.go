package tree

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// Match visits the regular files that a glob names, or that lie in a folder that it names, and perhaps
// some twice. It follows symlinks. One that leads out is an error if the glob names it.
func (t Tree) Match(ctx context.Context, glob string, visit func(Entry) error) error {
	listing := &globbed{tree: t}
	names, err := fs.Glob(listing, glob)
	if err := errors.Join(err, listing.err); err != nil {
		return err
	}
	if !slices.Contains(names, glob) { // A name may have [ in it.
		names = append(names, glob)
	}
	entered := map[uint64]bool{}
	var links []string
	inFolder := func(e Entry) error {
		switch {
		case e.IsFile():
			return visit(e)
		case e.isSymlink():
			links = append(links, e.Path)
		case e.IsFolder() && entered[e.Ino]:
			return fs.SkipDir
		case e.IsFolder():
			entered[e.Ino] = true
		}
		return nil
	}
	follow := func(name string) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return Present(t.Find(name, func(e Entry) error {
			if err := inFolder(e); errors.Is(err, fs.SkipDir) {
				return nil
			} else if err != nil || !e.IsFolder() {
				return err
			}
			return t.Walk(ctx, e.Path, inFolder)
		}))
	}
	for _, name := range names {
		if err := follow(name); err != nil {
			return err
		}
	}
	for ; len(links) > 0; links = links[1:] { // Following one may add more.
		if err := follow(links[0]); err != nil && !errors.Is(err, ErrLeadsOut) {
			return err
		}
	}
	return nil
}

// globbed is the tree for fs.Glob, which drops errors.
type globbed struct {
	tree Tree
	err  error
}

func (g *globbed) Open(name string) (_ fs.File, err error) {
	defer func() {
		if Present(err) != nil && !errors.Is(err, ErrLeadsOut) {
			g.err = err
		}
	}()
	if name, err = g.tree.Resolve(name); err != nil {
		return nil, err
	}
	return g.tree.openFolder(name)
}
