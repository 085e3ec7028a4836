package gitfetch

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/review"
)

// Options describe one fetch.
type Options struct {
	// Fork is its name.
	Fork string
	// AsIs are files to take as the fork has them, by their paths from the checkout's top.
	AsIs           []string
	Progress, Warn func(string)
}

// Result is what a fetch put on the branch. Commit is empty if the fork has changed nothing.
type Result struct {
	Base   string `json:"base"`
	Commit string `json:"commit,omitempty"`
	// Commits counts the fork's own, and Uncommitted the files of the one that follows them.
	Commits     int `json:"commits"`
	Uncommitted int `json:"uncommitted"`
}

type fetch struct {
	Options
	*quarantine
	remote   *remote
	restorer *restorer
	// prefix is where the fork's folder is in the checkout.
	prefix string
	// base is the commit of the starting point, and tip that of the fork.
	base, tip string
	// leftOut has files by the reason why the last commit lacks them.
	leftOut map[string][]string
}

// Fetch talks to Serve. It changes nothing in the checkout but its objects and the branch.
func (b Branch) Fetch(from io.Reader, to io.Writer, options Options) (result Result, err error) {
	f := &fetch{Options: options, leftOut: map[string][]string{}}
	if f.remote, err = openRemote(from, to); err != nil {
		return result, err
	}
	if f.quarantine, err = newQuarantine(b.checkout); err != nil {
		return result, err
	}
	defer f.remove()
	f.Progress("download the commits")
	if err := f.findHistory(b.prefix); err != nil {
		return result, err
	}
	f.Progress("make the branch")
	if result, err = f.build(b.tip()); err != nil || result.Commit == "" {
		return result, err
	}
	if err := f.release(result.Commit, b.checkout); err != nil {
		return result, err
	}
	return result, b.move(result.Commit, f.remote.GUID)
}

func (f *fetch) findHistory(prefix string) (err error) {
	if f.base, err = f.remote.head(atStart); err != nil {
		return err
	}
	if f.tip, err = f.remote.head(now); err != nil {
		return err
	}
	if f.base == "" {
		if f.tip != "" {
			f.Warn(f.Fork + " began without a commit, so its work comes as one commit on top of your HEAD")
		}
		if f.base, err = f.run("rev-parse", "--verify", "--quiet", "HEAD"); err != nil {
			return errors.New(f.Fork + " began without a commit, and this checkout has none either: commit the project here first")
		}
		f.tip, f.prefix = f.base, prefix
		return nil
	}
	f.tip = cmp.Or(f.tip, f.base)
	if err := f.download(f.remote, f.base, f.tip); err != nil {
		return err
	}
	if f.succeeds("rev-parse", "--verify", "--quiet", "HEAD") && !f.succeeds("merge-base", "HEAD", f.base) {
		f.Warn(f.Fork + " shares no history with your HEAD; is this the right checkout?")
	}
	return nil
}

// A commit is one of the fork's, with how its tree differs from the base's.
type commit struct {
	id      string
	entries map[string]entry
}

func (f *fetch) build(previous string) (result Result, err error) {
	ids, err := f.run("rev-list", "--reverse", "--topo-order", f.tip, "--not", f.base)
	if err != nil {
		return result, err
	}
	var commits []commit
	touched := map[string]bool{}
	for id := range strings.FieldsSeq(ids) {
		entries, err := f.differences(f.base, id)
		if err != nil {
			return result, err
		}
		commits = append(commits, commit{id, entries})
		for name := range entries {
			touched[name] = true
		}
	}
	working, err := f.readFiles(touched)
	if err != nil {
		return result, err
	}
	rewritten := map[string]string{}
	for _, c := range commits {
		if err := f.rewrite(c, rewritten); err != nil {
			return result, err
		}
	}
	result = Result{Base: f.base, Commit: cmp.Or(rewritten[f.tip], f.tip), Commits: len(commits)}
	if result.Commit, result.Uncommitted, err = f.commitRest(result.Commit, working, previous); err != nil {
		return result, err
	}
	if len(f.restorer.refused) > 0 {
		return result, &StandInError{slices.Sorted(maps.Keys(f.restorer.refused))}
	}
	if f.warn(); result.Commit == f.base {
		result.Commit = ""
	}
	return result, nil
}

// readFiles sets up the restorer, and returns what the fork has now at each path that it may have changed.
func (f *fetch) readFiles(touched map[string]bool) (working map[string]entry, err error) {
	r := &restorer{
		git: f.git, standIns: f.remote.StandIns, asIs: f.AsIs, known: map[string]map[entry]entry{},
		refused: map[string]bool{}, restored: map[string]bool{}, mixed: map[string]bool{}, untracked: map[string]bool{},
	}
	f.restorer = r
	for _, name := range f.remote.Changed {
		touched[f.prefix+name] = true
	}
	inTip, tipErr := f.list(f.tip)
	if r.committed, err = f.list(f.base); cmp.Or(tipErr, err) != nil {
		return nil, cmp.Or(tipErr, err)
	}
	for name := range touched {
		for above := name; above != "."; above = path.Dir(above) {
			if inTip[above].mode == modeSubmodule {
				if delete(touched, name); above != name {
					f.leftOut["they are in a submodule"] = append(f.leftOut["they are in a submodule"], name)
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(touched))
	if r.start, err = f.hashFiles(atStart, names); err != nil {
		return nil, err
	}
	if working, err = f.hashFiles(now, names); err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, sent := working[name]; !sent {
			f.leftOut["they are larger than 128 MiB"] = append(f.leftOut["they are larger than 128 MiB"], name)
		}
		if _, sent := r.start[name]; !sent {
			r.start[name] = r.committed[name]
		}
	}
	return working, nil
}

// hashFiles stores files as `git add` would here, with the checkout's own attributes. It leaves out those that are too large.
func (f *fetch) hashFiles(from side, names []string) (map[string]entry, error) {
	entries, inFork := map[string]entry{}, make([]string, len(names))
	for i, name := range names {
		inFork[i] = strings.TrimPrefix(name, f.prefix)
	}
	return entries, f.remote.read(from, inFork, func(name string, file *tar.Header, content io.Reader) (err error) {
		e := entry{}
		switch name = f.prefix + name; file.Typeflag {
		case typeTooLarge:
			return nil
		case tar.TypeSymlink:
			e.mode = modeSymlink
			e.id, err = f.feed(strings.NewReader(file.Linkname), "hash-object", "-w", "--no-filters", "--stdin")
		case tar.TypeReg:
			if e.mode = modeFile; file.Mode&0o100 != 0 {
				e.mode = modeExecutable
			}
			e.id, err = f.feed(content, "hash-object", "-w", "--stdin", "--path="+name)
		}
		entries[name] = e
		return err
	})
}

// restoreAll returns the entries that the restorer changes.
func (f *fetch) restoreAll(entries map[string]entry) (map[string]entry, error) {
	changed := map[string]entry{}
	for name, e := range entries {
		restored, err := f.restorer.restore(name, e)
		if err != nil {
			return nil, err
		}
		if restored != e {
			changed[name] = restored
		}
	}
	return changed, nil
}

// rewrite leaves a commit as it is, with its id and signature, unless its tree or a parent has to change.
func (f *fetch) rewrite(c commit, rewritten map[string]string) error {
	changed, err := f.restoreAll(c.entries)
	if err != nil || len(changed) == 0 && len(rewritten) == 0 {
		return err
	}
	tree, err := f.edit(c.id, changed)
	if err != nil {
		return err
	}
	var original strings.Builder
	if err := f.stream(nil, &original, "cat-file", "commit", c.id); err != nil {
		return err
	}
	header, message, _ := strings.Cut(original.String(), "\n\n")
	lines, differs := []string{"tree " + tree}, len(changed) > 0
	for line := range strings.SplitSeq(header, "\n") {
		switch field, value, _ := strings.Cut(line, " "); {
		case field == "parent" && rewritten[value] != "":
			lines, differs = append(lines, "parent "+rewritten[value]), true
		case slices.Contains([]string{"parent", "author", "committer", "encoding"}, field):
			lines = append(lines, line)
		}
	}
	if differs {
		rewritten[c.id], err = f.feed(strings.NewReader(strings.Join(lines, "\n")+"\n\n"+message), "hash-object", "-w", "-t", "commit", "--stdin")
	}
	return err
}

// commitRest adds a commit for what the fork has not committed, if there is any. It reuses that of the last fetch if it can.
func (f *fetch) commitRest(parent string, working map[string]entry, previous string) (id string, files int, _ error) {
	changed, err := f.restoreAll(working)
	if err != nil {
		return "", 0, err
	}
	maps.Copy(working, changed)
	tree, err := f.edit(parent, working)
	if err != nil {
		return "", 0, err
	}
	differences, err := f.differences(parent, tree)
	if err != nil || len(differences) == 0 {
		return parent, 0, err
	}
	if same, _ := f.run("rev-parse", previous+"^{tree}", previous+"^@"); previous != "" && same == tree+"\n"+parent {
		return previous, len(differences), nil
	}
	committer := f.git
	if !f.succeeds("var", "GIT_AUTHOR_IDENT") || !f.succeeds("var", "GIT_COMMITTER_IDENT") {
		committer = f.with("GIT_AUTHOR_NAME=Bulkhead", "GIT_AUTHOR_EMAIL=bulkhead@localhost", "GIT_COMMITTER_NAME=Bulkhead", "GIT_COMMITTER_EMAIL=bulkhead@localhost")
	}
	id, err = committer.run("commit-tree", "-p", parent, "-m", "Uncommitted changes in "+f.Fork, tree)
	return id, len(differences), err
}

func (f *fetch) warn() {
	for _, reason := range slices.Sorted(maps.Keys(f.leftOut)) {
		f.Warn("uncommitted changes to these are left out, since " + reason + ": " + review.Some(slices.Sorted(slices.Values(f.leftOut[reason]))))
	}
	if names := slices.Sorted(maps.Keys(f.restorer.untracked)); len(names) > 0 {
		f.Warn("these are left out, since git did not track them at the starting point (--as-is takes one): " + review.Some(names))
	}
	if names := slices.Sorted(maps.Keys(f.restorer.restored)); len(names) > 0 {
		f.Warn("what was already uncommitted at the starting point, stand-ins included, is left out of: " + review.Some(names))
	}
	if names := slices.Sorted(maps.Keys(f.restorer.mixed)); len(names) > 0 {
		f.Warn("the fork changed what was already uncommitted at the starting point, so some of that comes along in: " + review.Some(names))
	}
}
