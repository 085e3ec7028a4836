package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"

	"bulkhead/forkctl/gitignore"
)

// maxIndexSize bounds git's index, which has about 100 bytes for each tracked file.
const maxIndexSize = 128 << 20

// ignores knows what git ignores at the starting point. The fork's own rules and index have no say.
type ignores struct {
	Sides
	folders   map[string]ignoreState
	tracked   gitignore.Tracked
	indexRead bool
	consulted int
}

type ignoreState struct {
	rules gitignore.Rules
	// excluded says that a rule matches the folder or one above it.
	excluded bool
	// root is the topmost folder at or above this one that has nothing but ignored files, or "".
	root string
}

// rootOf returns the topmost ignored path at or above a change, or "".
func (g *ignores) rootOf(c Change) string {
	if c.isFolder() {
		return g.folder(c.Path).root
	}
	above := g.folder(path.Dir(c.Path))
	if above.root != "" {
		return above.root
	}
	mixed := c.Old.IsFolder() || c.New.IsFolder()
	if (above.excluded || above.rules.Match(c.Path, false) && (!mixed || above.rules.Match(c.Path, true))) && !g.isTracked(c.Path) {
		return c.Path
	}
	return ""
}

func (g *ignores) folder(dir string) ignoreState {
	state, known := g.folders[dir]
	if known {
		return state
	}
	if dir == "." {
		state.rules = state.rules.With(dir, g.read(".git/info/exclude", maxConsulted))
	} else if state = g.folder(path.Dir(dir)); state.root != "" {
		return state
	} else if state.excluded = state.excluded || state.rules.Match(dir, true); state.excluded && !g.isTracked(dir) {
		if whole, err := g.changeAt(dir); err == nil && whole.isFolder() {
			state.root = dir
		}
	}
	if !state.excluded && g.consulted < maxAllConsulted {
		file := g.read(path.Join(dir, ".gitignore"), maxConsulted)
		state.rules, g.consulted = state.rules.With(dir, file), g.consulted+len(file)
	}
	g.folders[dir] = state
	return state
}

func (g *ignores) isTracked(unsafePath string) bool {
	if !g.indexRead {
		g.tracked, g.indexRead = gitignore.ParseIndex(g.read(".git/index", maxIndexSize)), true
	}
	return g.tracked.Has(unsafePath)
}

// read returns nothing for a symlink, which git does not follow either.
func (g *ignores) read(unsafePath string, limit int64) []byte {
	node, err := g.Before.Lstat(unsafePath)
	if err != nil || !node.isFile() || node.Size > limit {
		return nil
	}
	content, _ := g.Before.Content(unsafePath, node) // Without its rules, more is shown.
	return content
}

func (s Sides) changeAt(unsafePath string) (Change, error) {
	old, oldErr := s.Before.Lstat(unsafePath)
	now, err := s.After.Lstat(unsafePath)
	return Change{Path: unsafePath, Old: old, New: now}, errors.Join(oldErr, err)
}

// isFolder holds if neither side has anything else.
func (c Change) isFolder() bool {
	return (c.Old.IsFolder() || !c.Old.Exists()) && (c.New.IsFolder() || !c.New.Exists())
}

// isSummary holds for the one change that stands for all in an ignored folder.
func (c Change) isSummary() bool { return c.Hold == Ignored && c.isFolder() }

// sumUp adds a touched path to the summary of its ignored folder. Its Sum is what the digest has of them.
func (c *Change) sumUp(touched Change) {
	if !touched.isFolder() {
		c.Touched++
	}
	n := touched.New
	if n.IsFolder() {
		n = Node{Mode: n.Mode, UID: n.UID, GID: n.GID}
	}
	c.New.Sum = sha256.Sum256(fmt.Appendf(nil, "%x %q %v", c.New.Sum, touched.Path, n))
}

// expand replaces the summaries of ignored folders by the changes in them that are named.
func (f *Files) expand(ctx context.Context, named []string) error {
	var wanted []string
	f.Changes = slices.DeleteFunc(f.Changes, func(c Change) bool {
		before := len(wanted)
		for _, name := range named {
			if c.isSummary() && within(name, c.Path) {
				wanted = append(wanted, name)
			}
		}
		return len(wanted) > before
	})
	if len(wanted) == 0 {
		return nil
	}
	slices.Sort(wanted)
	inside := newFiles(f.Sides)
	inside.roles = f.roles
	err := f.walk(ctx, ".", func(c Change) error {
		leadsThere := c.New.IsFolder() && !c.Old.Exists() && f.ignores.rootOf(c) != "" &&
			slices.ContainsFunc(wanted, func(name string) bool { return within(name, c.Path) })
		if !leadsThere && innermost(wanted, c.Path) == "" {
			return nil
		}
		return inside.add(c, "")
	})
	if err == nil {
		err = inside.examine(ctx)
	}
	f.Changes = append(f.Changes, inside.Changes...)
	return err
}
