// Package files keeps a folder the same as one that a shell can read elsewhere, and fetches only the files that have changed.
// The other end needs find, stat, xargs and tar, as BusyBox has them.
package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"bulkhead/forkctl/mirror/shell"
	"bulkhead/internal/lazy"
	"bulkhead/internal/pathutil"
)

// Probe succeeds where the programs that this package needs are at hand.
const Probe = `for name in find stat xargs tar date; do command -v $name >/dev/null || exit; done`

const (
	// listScript ends each entry with two slashes, which no path holds.
	listScript = `cd "$1" && date +%s// && LC_ALL=C find . -exec stat -c '%f %u %g %s %Y %Z %n//' {} +`
	maxEntries = 5_000_000
)

// The types of file, as stat has them on Linux.
const (
	typeMask    = 0o170000
	typeFolder  = 0o040000
	typeFile    = 0o100000
	typeSymlink = 0o120000
)

// churn matches what stat and tar say of files that are written or removed while they read them.
var churn = lazy.Regexp(`No such file|changed as we read|File shrank|File removed before|Exiting with failure status|error exit delayed`)

// Stamp tells one state of a file from another.
type Stamp struct{ Size, Modified, Changed int64 }

// Entry is a folder, a file or a symlink.
type Entry struct {
	Path           string
	Mode, UID, GID int64
	Stamp
}

// IsFolder reports whether it is one.
func (e Entry) IsFolder() bool { return e.Mode&typeMask == typeFolder }

// Tree is a folder at the source, as it was listed.
type Tree struct {
	// Entries are sorted, with "." first and each folder before its contents.
	Entries []Entry
	shell   shell.Runner
	dir     string
	// listed is the time of the listing, in seconds on the source's clock.
	listed int64
}

// List leaves out sockets, pipes and devices.
func List(ctx context.Context, runner shell.Runner, dir string) (*Tree, error) {
	output := shell.Stream(ctx, runner, shell.Command{Script: listScript, Args: []string{dir}})
	defer output.Close()
	records := bufio.NewScanner(output)
	records.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.Index(data, []byte("//\n")); i >= 0 {
			return i + 3, data[:i], nil
		}
		return 0, nil, nil
	})
	t := &Tree{shell: runner, dir: dir}
	if records.Scan() {
		t.listed, _ = strconv.ParseInt(records.Text(), 10, 64) // With 0, every file counts as changed.
	}
	folders := map[string]bool{}
	for records.Scan() {
		e, err := parseEntry(records.Text())
		// Each entry lies in a listed folder, and so not behind a symlink.
		if err != nil || e.Path != "." && !folders[path.Dir(e.Path)] || path.Base(e.Path) == ".." {
			return nil, fmt.Errorf("find and stat printed %.100q, which is no entry", records.Text())
		}
		if len(t.Entries) == maxEntries {
			return nil, fmt.Errorf("it has more than %d files", maxEntries)
		}
		if kind := e.Mode & typeMask; kind == typeFolder || kind == typeFile || kind == typeSymlink {
			t.Entries = append(t.Entries, e)
		}
		if e.IsFolder() {
			folders[e.Path] = true
		}
	}
	if err := withoutChurn(records.Err()); err != nil || !folders["."] {
		return nil, cmp.Or(records.Err(), errors.New("it could not be listed"))
	}
	slices.SortFunc(t.Entries[1:], func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return t, nil
}

func parseEntry(record string) (e Entry, err error) {
	fields := strings.SplitN(record, " ", 7)
	if len(fields) != 7 || fields[6] != "." && !strings.HasPrefix(fields[6], "./") {
		return e, strconv.ErrSyntax
	}
	e.Path = path.Clean(fields[6])
	e.Mode, err = strconv.ParseInt(fields[0], 16, 64)
	for i, into := range []*int64{&e.UID, &e.GID, &e.Size, &e.Modified, &e.Changed} {
		if err == nil {
			*into, err = strconv.ParseInt(fields[i+1], 10, 64)
		}
	}
	return e, err
}

func withoutChurn(err error) error {
	exited, ok := errors.AsType[*shell.ExitError](err)
	if !ok || exited.Stderr == "" {
		return err
	}
	for line := range strings.Lines(exited.Stderr) {
		if strings.HasSuffix(line, "\n") && !churn.MatchString(line) {
			return err
		}
	}
	return nil
}

// Within reports whether a path of a tree is dir, or lies beneath it.
func Within(name, dir string) bool {
	return dir == "." || pathutil.Within(name, dir)
}

// Find returns the entry at a path.
func (t *Tree) Find(name string) (Entry, bool) {
	if name == "." {
		return t.Entries[0], true
	}
	i, found := slices.BinarySearchFunc(t.Entries[1:], name, func(e Entry, name string) int { return cmp.Compare(e.Path, name) })
	if !found {
		return Entry{}, false
	}
	return t.Entries[i+1], true
}

// HasSymlink reports whether a path, or a folder above it, is a symlink. Its files then lie under another name.
func (t *Tree) HasSymlink(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if e, _ := t.Find(name); e.Mode&typeMask == typeSymlink {
			return true
		}
	}
	return false
}

// Empty takes a file out of the tree, or else all that is in a folder.
func (t *Tree) Empty(name string) {
	t.Entries = slices.DeleteFunc(t.Entries, func(e Entry) bool { return Within(e.Path, name) && (e.Path != name || !e.IsFolder()) })
}
