package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"bulkhead/internal/fault"
	"bulkhead/internal/tree"
)

const (
	maxDepth = 200
	// maxPath leaves room for one more name within the kernel's limit.
	maxPath = 3800
	// maxListed bounds the memory for the names of a folder and of those above it, on both sides.
	maxListed = 512 << 20
	batchSize = 512
)

// ErrTooMuch means that a fork has more changes than can be listed.
var ErrTooMuch = fault.New(fault.Failed, "too much has changed to be listed").
	Try("Remove what was generated, or move it to a volume", "bulkhead", "term", "connect", "-r", fault.Repo)

// Unchanged reports whether an inode is known to be the same on both sides. For a folder, that covers all
// beneath it, none of which is a symlink or has a name for which IsConsulted holds.
type Unchanged func(inode uint32, isFolder bool) bool

// walk visits the paths beneath top in either tree, in order, a folder before what it holds, and leaves
// out those that are known to be unchanged. It opens no file. A folder that it does not enter has Hold set.
func (s Sides) walk(ctx context.Context, top string, visit func(Change) error) error {
	w := walker{ctx: ctx, unchanged: s.Unchanged, visit: visit}
	var folders [2]*tree.Folder
	for side, t := range []Tree{s.Before, s.After} {
		folder, err := t.folderIfAny(top)
		if err != nil {
			return err
		}
		if folder.File != nil {
			defer folder.Close()
			folders[side] = new(tree.FolderOf(folder.File))
		}
	}
	err := w.folder(folders, "")
	if errors.Is(err, tree.ErrTooLarge) {
		return fmt.Errorf("%w: %w", ErrTooMuch, err)
	}
	return err
}

type walker struct {
	ctx           context.Context
	unchanged     Unchanged
	visit         func(Change) error
	depth, listed int
}

// folder takes the folder's two sides, either of which may be nil.
func (w walker) folder(sides [2]*tree.Folder, dir string) error {
	w.depth++
	var listings [2][]tree.Listed
	err := onBoth(sides, func(side int, folder *tree.Folder) (err error) {
		listings[side], err = folder.List()
		return err
	})
	for _, listing := range listings {
		for _, entry := range listing {
			w.listed += len(entry.Name) + 16
		}
	}
	if w.listed > maxListed {
		err = tree.ErrTooLarge
	}
	if err != nil {
		return fmt.Errorf("%.300s %w", Quote("./"+dir), err)
	}
	for names := range slices.Chunk(w.namesToVisit(listings), batchSize) {
		nodes := make([][2]Node, len(names))
		err := onBoth(sides, func(side int, folder *tree.Folder) error {
			for i, name := range names {
				if entry, err := folder.Look(name); err == nil {
					nodes[i][side] = nodeOf(&entry.Stat_t)
				} else if !isAbsent(err) {
					return err
				}
			}
			return nil
		})
		for i := 0; i < len(names) && err == nil; i++ {
			err = w.entry(sides, Change{Path: path.Join(dir, names[i]), Old: nodes[i][0], New: nodes[i][1]})
		}
		if err := cmp.Or(err, context.Cause(w.ctx)); err != nil {
			return err
		}
	}
	return nil
}

// onBoth works on the two sides at once, since each waits for a disk that it has just mounted.
func onBoth(sides [2]*tree.Folder, work func(side int, folder *tree.Folder) error) error {
	var errs [2]error
	var both sync.WaitGroup
	for side, folder := range sides {
		if folder != nil {
			both.Go(func() { errs[side] = work(side, folder) })
		}
	}
	both.Wait()
	return cmp.Or(errs[:]...)
}

// namesToVisit needs no look at the rest. A rename or a new link writes the inode, but not those beneath a
// folder that is moved, so a name is left out only if it has the same inode on both sides.
func (w walker) namesToVisit(listings [2][]tree.Listed) (names []string) {
	skip := map[tree.Listed]int{}
	mayBeSkipped := func(e tree.Listed) bool {
		return w.unchanged != nil && (e.Type == unix.DT_REG || e.Type == unix.DT_DIR) && w.unchanged(e.Inode, e.Type == unix.DT_DIR) && !IsConsulted(e.Name)
	}
	// Until a folder is written, its two sides list the same entries in the same order.
	same := slices.Equal(listings[0], listings[1])
	for side, listing := range listings {
		for _, e := range listing {
			switch {
			case same && side == 1:
			case !mayBeSkipped(e):
				names = append(names, e.Name)
			case !same:
				skip[e]++
			}
		}
	}
	for e, sides := range skip {
		if sides < 2 {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (w walker) entry(parents [2]*tree.Folder, c Change) error {
	if (c.Old.IsFolder() || c.New.IsFolder()) && (w.depth >= maxDepth || len(c.Path) > maxPath) {
		c.Hold = TooDeep
	}
	if err := w.visit(c); err != nil || c.Hold == TooDeep || !c.Old.IsFolder() && !c.New.IsFolder() {
		return err
	}
	var sides [2]*tree.Folder
	for side, node := range []Node{c.Old, c.New} {
		if node.IsFolder() {
			folder, err := parents[side].Enter(path.Base(c.Path))
			if err != nil {
				return err
			}
			defer folder.Close()
			sides[side] = &folder
		}
	}
	return w.folder(sides, c.Path)
}
