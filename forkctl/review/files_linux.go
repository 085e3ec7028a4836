package review

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"bulkhead/forkctl/hooks"
)

const (
	maxChanges   = 250_000
	maxPathBytes = 64 << 20
	// maxFileSize bounds one file that is read, maxRead all of them, and maxShown those that prove to differ.
	maxFileSize = 32 << 20
	maxRead     = 1 << 30
	maxShown    = 64 << 20
	// maxLines bounds the memory that comparing one file by lines takes.
	maxLines = 500_000
)

// Change is one path that differs.
type Change struct {
	Path     string
	Old, New Node
	Hold     Hold
	// Unread says that the contents were not compared, Binary that they are not
	// text, and Long that they have too many lines to be shown.
	Unread, Binary, Long bool
	// ForeignOwner says that a new path does not belong to the working folder's owner.
	ForeignOwner bool
	// Touched counts the files beneath an ignored folder that were added, written or deleted.
	Touched int
	ignored bool
}

// Sides are the two states of a working folder. Neither may change.
type Sides struct {
	Before, After Tree
	// Frozen is when Before began to be taken. A write since then may have reached it only in part.
	Frozen time.Time
	// Written are the paths that containers can write to, in order.
	Written []string
	// Unchanged, if set, spares a look at most files.
	Unchanged Unchanged
}

// Files are the differences between two Sides.
type Files struct {
	Sides
	// Changes are in order of their paths, a folder before what it holds.
	Changes []Change
	// HasInspect says that either side has an inspect hook.
	HasInspect bool
	// HookChanged says that a hook file was touched.
	HookChanged bool
	hookFiles   int
	pathBytes   int
	roles       roles
	ignores     *ignores
	// carried has the old contents of the paths that an earlier apply has changed.
	carried map[string][]byte
}

func newFiles(sides Sides) *Files {
	return &Files{Sides: sides, roles: roles{paths: map[string]Hold{}}, ignores: &ignores{Sides: sides, folders: map[string]ignoreState{}}}
}

// Compare reads only files that were touched. It wraps ErrTooMuch.
func Compare(ctx context.Context, sides Sides) (*Files, error) {
	f := newFiles(sides)
	if err := f.list(ctx); err != nil {
		return nil, err
	}
	err := f.examine(ctx)
	f.HookChanged = f.HookChanged || slices.ContainsFunc(f.Changes, func(c Change) bool {
		return hooks.IsFileName(path.Base(c.Path)) || f.roles.holdOf(c.Path) == HookFile
	})
	return f, err
}

func (f *Files) list(ctx context.Context) error {
	return f.walk(ctx, ".", func(c Change) error {
		if err := errors.Join(f.roles.note(f.Before, c), f.noteHook(c)); err != nil || !f.mayDiffer(c) {
			return err
		}
		return f.add(c, f.ignores.rootOf(c))
	})
}

func (s Sides) mayDiffer(c Change) bool {
	const clockTick = 20 * time.Millisecond
	inDoubt := c.Old.isFile() && c.Old.Changed >= s.Frozen.Add(-clockTick).UnixNano() && c.Old.Size <= maxFileSize
	return c.Hold != "" || inDoubt || !c.Old.untouched(c.New)
}

// add takes changes in order. One entry stands for a .git, and one for a folder that git ignores.
func (f *Files) add(c Change, ignoredRoot string) error {
	git, inGit := gitFolder(c.Path)
	switch {
	case !f.mayDiffer(c):
		return nil
	case inGit && (ignoredRoot == "" || within(ignoredRoot, git)):
		return f.addToSummary(c, git, Git)
	case ignoredRoot != "" && (ignoredRoot != c.Path || c.isFolder()):
		f.HookChanged = f.HookChanged || !c.Old.untouched(c.New) && path.Dir(c.Path) == ignoredRoot && hooks.IsFileName(path.Base(c.Path))
		return f.addToSummary(c, ignoredRoot, Ignored)
	}
	c.ignored = ignoredRoot != ""
	return f.append(c)
}

func (f *Files) addToSummary(c Change, root string, hold Hold) error {
	if c.Old.untouched(c.New) {
		return nil
	}
	if len(f.Changes) == 0 || f.Changes[len(f.Changes)-1].Path != root {
		summary, err := f.changeAt(root)
		summary.Hold = hold
		if err := cmp.Or(err, f.append(summary)); err != nil {
			return err
		}
	}
	if hold == Ignored {
		f.Changes[len(f.Changes)-1].sumUp(c)
	}
	return nil
}

func (f *Files) append(c Change) error {
	if f.pathBytes += len(c.Path); len(f.Changes) == maxChanges || f.pathBytes > maxPathBytes {
		return fmt.Errorf("%w: more than %d files were touched, the last of them in %.200s", ErrTooMuch, len(f.Changes), Quote(path.Dir(c.Path)))
	}
	f.Changes = append(f.Changes, c)
	return nil
}

// examine drops what was touched but is the same. Small files come first, so
// that bulk cannot crowd out the edit that matters.
func (f *Files) examine(ctx context.Context) error {
	top, err := f.Before.child(".")
	if err != nil {
		return err
	}
	bySize := make([]*Change, len(f.Changes))
	for i, c := range f.Changes {
		f.Changes[i].ForeignOwner = !c.Old.Exists() && (c.New.UID != top.UID || c.New.GID != top.GID)
		bySize[i] = &f.Changes[i]
	}
	slices.SortStableFunc(bySize, func(a, b *Change) int { return cmp.Compare(a.size(), b.size()) })
	var read, shown int64
	for _, c := range bySize {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if c.Hold != "" {
			continue
		}
		if max(c.Old.contentSize(), c.New.contentSize()) > maxFileSize || read+c.size() > maxRead || shown+c.size() > maxShown {
			c.Unread = true
			c.Hold = f.hold(*c, nil, nil)
			continue
		}
		old, now, err := f.contents(*c)
		if err != nil {
			return err
		}
		c.Old.Sum, c.New.Sum, c.Binary = sha256.Sum256(old), sha256.Sum256(now), isBinary(old) || isBinary(now)
		if read += c.size(); c.Old.Sum != c.New.Sum && !c.ignored {
			c.Long = !c.Binary && (isLong(old) || isLong(now))
			if cost := c.costToShow(old, now); shown+cost <= maxShown {
				shown += cost
			} else {
				c.Unread = true
			}
		}
		if c.Old.Sum != c.New.Sum || !c.Old.sameAttributes(c.New) {
			c.Hold = f.hold(*c, old, now)
		}
	}
	f.Changes = slices.DeleteFunc(f.Changes, func(c Change) bool {
		if c.Unread {
			return c.Old.untouched(c.New) && c.Old.Sum == c.New.Sum
		}
		return c.Hold != Git && c.Hold != TooDeep && c.Old.sameAttributes(c.New) && c.Old.Sum == c.New.Sum
	})
	return nil
}

func (c Change) size() int64 { return c.Old.contentSize() + c.New.contentSize() }

func (f *Files) contents(c Change) (old, now []byte, err error) {
	old, known := f.carried[c.Path]
	if !known {
		if old, err = f.Before.Content(c.Path, c.Old); err != nil {
			return nil, nil, err
		}
	}
	now, err = f.After.Content(c.Path, c.New)
	return old, now, err
}

// costToShow allows for the bytes that grow when they are spelled out or escaped.
func (c Change) costToShow(old, now []byte) int64 {
	cost := c.size()
	if c.Binary || c.Long {
		return cost
	}
	for _, content := range [][]byte{old, now} {
		for _, b := range content {
			if b < ' ' && b != '\n' && b != '\t' || b > '~' || b == '<' || b == '>' || b == '&' {
				cost += 5
			}
		}
	}
	return cost
}

func isLong(content []byte) bool { return bytes.Count(content, []byte("\n")) > maxLines }

// isBinary decides as git does.
func isBinary(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0
}

// Digest names all that an apply from the repo with that GUID could carry, and on what terms.
func (f *Files) Digest(guid string) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "bulkhead review 1 %s\n", guid)
	for _, c := range f.Changes {
		if c.Hold.IsFinal() {
			continue
		}
		fmt.Fprintf(digest, "%q %q %o %d:%d %x", c.Path, c.Hold, c.New.Mode, c.New.UID, c.New.GID, c.New.Sum)
		if c.Unread {
			fmt.Fprintf(digest, " %d %d %d", c.New.Inode, c.New.Changed, c.New.Size)
		}
		fmt.Fprintln(digest)
	}
	return hex.EncodeToString(digest.Sum(nil))
}
