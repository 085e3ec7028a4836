// Package scan keeps an index of where credentials occur in a tree of files, and overwrites them.
//
// An Index is never changed. Update returns a new one that shares the folders in which nothing has
// changed, so any number of forks can each bring the same index up to date from their own clone.
package scan

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"iter"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/tree"
)

// Mode says how the files of a folder are read.
type Mode uint8

// The modes. All but Undecided hold for the folders below as well.
const (
	// Undecided files are searched for known values, and Options.Layout is asked about each folder below.
	Undecided Mode = iota
	Skip
	// Full adds the rules of package detect, for text and for git's history.
	Full
	// ImageConfigs are JSON, whose variables and commands are read as such.
	ImageConfigs
	// database is a database's own folder, of which only the text files at the top are read.
	database
)

// Area is a folder's Mode, and the length of the part of its path that the rules do not see.
type Area struct {
	Mode   Mode
	Prefix int
}

// Options describe one Update.
type Options struct {
	Layout func(folder string) (Area, error)
	// IsDatabase recognizes a database's own folder by the names in it.
	IsDatabase func(names []string) bool
	// Changed reports whether an inode may differ from what the old index saw. If it is nil, every file is looked at.
	Changed func(inode uint32) bool
	// Notable, if set, names the files whose folders Index.UnchangedFolders must leave out.
	Notable func(name string) bool
	// Began is a time before the tree was flushed or cloned.
	Began time.Time
	// Query is what to search for. Whatever the old index lacks of it has every file read again.
	Query Query
	// Pace, if set, is called between small pieces of work, and may wait.
	Pace func()
}

// Index is what a scan has found. The nil Index is empty.
type Index struct {
	top   *folder
	query Query
}

type folder struct {
	inode uint32
	// given is the area that the folder's path implies. area is the same, unless the folder is a database's.
	given, area Area
	folders     map[string]*folder
	// files are in the order of their inodes. Most have no note.
	files []file
	notes map[string]*Note
	// tooLarge marks a folder that could not be read. unsettled marks one with a file that must be read again, because
	// its version is 0 or it was over the budget.
	tooLarge, unsettled bool
	// notable is a folder with a notable name, or with an entry that is neither a file nor a folder.
	notable bool
}

type file struct {
	inode   uint32
	unread  Reason
	version uint64
}

// versionSeed is secret, so that nobody can make one version of a file pass for another.
var versionSeed = maphash.MakeSeed()

// Query returns what all files have been searched for.
func (x *Index) Query() Query {
	if x == nil {
		return Query{}
	}
	return x.query
}

// Narrowed returns the index with a query that its own covers, so that later updates search for no more than that.
func (x *Index) Narrowed(query Query) *Index { return &Index{x.top, query} }

// Update returns the index of the tree as it is now.
func (x *Index) Update(ctx context.Context, files tree.Tree, options Options) (*Index, error) {
	top, err := files.Top()
	if err != nil {
		return nil, err
	}
	defer top.Close()
	// A write sets the change time before its data is visible, and two writes in one clock tick get the same time. So a
	// file that changed this recently is read again.
	const writeTime = time.Second
	u := &update{
		Options: options, reader: newReader(ctx, options), dirty: map[*folder]bool{},
		settled: options.Began.Add(-writeTime).UnixNano(), searchAll: !x.Query().Covers(options.Query),
	}
	var old *folder
	if x != nil {
		old = x.top
	}
	if u.searchAll {
		u.Changed = nil
	} else if old != nil && u.Changed != nil {
		u.markDirty(old)
	}
	for _, note := range x.Notes() {
		u.reader.budget -= note.cost()
	}
	updated, err := u.folder(top, 0, Area{}, old)
	return &Index{updated, options.Query}, err
}

type update struct {
	Options
	reader    *reader
	dirty     map[*folder]bool
	settled   int64
	searchAll bool
}

// markDirty marks the folders that have a change anywhere beneath them.
func (u *update) markDirty(f *folder) bool {
	dirty := f.unsettled || u.Changed(f.inode) || slices.ContainsFunc(f.files, func(e file) bool { return u.Changed(e.inode) })
	for _, below := range f.folders {
		dirty = u.markDirty(below) || dirty
	}
	if dirty {
		u.dirty[f] = true
	}
	return dirty
}

func (u *update) folder(dir tree.Folder, inode uint32, given Area, old *folder) (*folder, error) {
	now := &folder{inode: inode, given: given, area: given}
	entries, err := dir.List()
	if now.tooLarge = errors.Is(err, tree.ErrTooLarge); now.tooLarge || err != nil {
		return now, tooLargeIsNoError(err)
	}
	if given.Mode == Full && u.IsDatabase(namesOf(entries)) {
		now.area.Mode = database
	}
	if old == nil || old.area != now.area {
		old = &folder{}
	}
	now.files = make([]file, 0, len(entries))
	for i, entry := range entries {
		entries[i].Name = "" // A folder may have a million names, which need not all outlast the walk of it.
		if u.reader.pace(); u.reader.ctx.Err() != nil {
			return nil, context.Cause(u.reader.ctx)
		}
		if err := tree.Present(u.entry(dir, entry, old, now)); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(now.files, func(a, b file) int { return cmp.Compare(a.inode, b.inode) })
	return now, nil
}

func tooLargeIsNoError(err error) error {
	if errors.Is(err, tree.ErrTooLarge) {
		return nil
	}
	return err
}

func namesOf(entries []tree.Listed) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names
}

func (u *update) entry(dir tree.Folder, listed tree.Listed, old, now *folder) error {
	now.notable = now.notable || listed.Type != unix.DT_DIR && listed.Type != unix.DT_REG || u.Notable != nil && u.Notable(listed.Name)
	if listed.Type == unix.DT_DIR {
		return u.subfolder(dir, listed, old.folders[listed.Name], now)
	}
	if listed.Type != unix.DT_REG { // ext4 records every entry's type.
		return nil
	}
	current, note := file{inode: listed.Inode}, old.notes[listed.Name]
	if i, found := slices.BinarySearchFunc(old.files, current.inode, func(e file, inode uint32) int { return cmp.Compare(e.inode, inode) }); found {
		current = old.files[i]
	}
	if current.unread == overBudget && u.reader.budget > maxHitsInFile {
		current.version = 0
	}
	if current.version == 0 || u.Changed == nil || u.Changed(current.inode) {
		entry, err := dir.Look(listed.Name)
		if err != nil || !entry.IsFile() {
			return err
		}
		// A rename or a new link changes the time too, and no process can set it.
		version := maphash.Comparable(versionSeed, [3]int64{int64(entry.Ino), entry.Ctim.Nano(), entry.Size}) | 1
		if same := version == current.version; !same || u.searchAll && current.unread == 0 {
			if note, current.unread, err = u.reader.read(entry, now.area, note, same); err != nil {
				return err
			}
		}
		if current.version = version; entry.Ctim.Nano() > u.settled {
			current.version, now.unsettled = 0, true
		}
	}
	now.unsettled = now.unsettled || current.unread == overBudget
	if now.files = append(now.files, current); note != nil {
		now.notes = put(now.notes, listed.Name, note)
	}
	return nil
}

func (u *update) subfolder(dir tree.Folder, listed tree.Listed, old, parent *folder) (err error) {
	if parent.area.Mode == database {
		return nil
	}
	if old != nil && old.inode != listed.Inode {
		old = nil
	}
	if old != nil && u.Changed != nil && !u.dirty[old] {
		parent.folders = put(parent.folders, listed.Name, old)
		return nil
	}
	area := parent.area
	if old != nil {
		area = old.given
	} else if area.Mode == Undecided {
		if area, err = u.Layout(path.Join(dir.Path, listed.Name)); err != nil {
			return err
		}
	}
	now := &folder{inode: listed.Inode, given: area, area: area}
	if area.Mode != Skip {
		below, err := dir.Enter(listed.Name)
		if now.tooLarge = errors.Is(err, tree.ErrTooLarge); err == nil {
			defer below.Close()
			now, err = u.folder(below, listed.Inode, area, old)
		}
		if err := tooLargeIsNoError(err); err != nil {
			return err
		}
	}
	parent.folders = put(parent.folders, listed.Name, now)
	return nil
}

func put[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

func (f *folder) each(at string, visit func(at string, f *folder) bool) bool {
	for name, below := range f.folders {
		if (len(below.folders) > 0 || len(below.files) > 0 || below.tooLarge || below.area.Mode == database) && !below.each(path.Join(at, name), visit) {
			return false
		}
	}
	return visit(at, f)
}

// Notes returns what is known of files, by path, in no order. A folder that could not be read in full has a note as well.
func (x *Index) Notes() iter.Seq2[string, *Note] {
	return func(yield func(string, *Note) bool) {
		if x == nil {
			return
		}
		x.top.each("", func(at string, f *folder) bool {
			for name, note := range f.notes {
				if !yield(path.Join(at, name), note) {
					return false
				}
			}
			if f.tooLarge {
				return yield(at, &Note{Incomplete: "too-large-to-scan"})
			}
			over := Note{Incomplete: tooMany}
			for i := 0; f.unsettled && i < len(f.files); i++ {
				if f.files[i].unread == overBudget {
					over.Inodes = append(over.Inodes, uint64(f.files[i].inode))
				}
			}
			return len(over.Inodes) == 0 || yield(at, &over)
		})
	}
}

// Unread returns the databases' files and folders, and counts the other files that were left out.
func (x *Index) Unread() (databases []string, counts map[Reason]int) {
	counts = map[Reason]int{}
	x.top.each("", func(at string, f *folder) bool {
		if f.area.Mode == database {
			databases = append(databases, at)
			return true
		}
		for _, e := range f.files {
			if e.unread != 0 {
				counts[e.unread]++
			}
		}
		return true
	})
	slices.Sort(databases)
	return databases, counts
}
