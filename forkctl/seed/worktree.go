package seed

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// A linkedGitDir is the repository of a worktree or a submodule, whose .git is a file that names a
// folder elsewhere. A repo has only the one folder, so the repository is sent as an ordinary .git.
type linkedGitDir struct {
	// own has what belongs to this checkout alone, and common the rest. For a submodule they are the same.
	own, common string
}

var worktreeSetting = regexp.MustCompile(`(?m)^\s*worktree = (.+)$`)

// findLinkedGitDir looks at a .git file. It follows only a link out of top that is returned, so that
// whoever can write in the folder cannot have another repository copied.
func findLinkedGitDir(top, gitFile string) (linked linkedGitDir, found bool) {
	checkout := filepath.Dir(gitFile)
	own, isLink := strings.CutPrefix(readSmall(gitFile), "gitdir: ")
	linked.own = resolveFrom(checkout, own)
	if inside, err := filepath.Rel(resolveFrom(top, "."), linked.own); !isLink || linked.own == "" || err == nil && filepath.IsLocal(inside) {
		return linked, false
	}
	if worktrees := filepath.Dir(linked.own); filepath.Base(worktrees) == "worktrees" {
		linked.common = filepath.Dir(worktrees)
		return linked, resolveFrom(linked.own, readSmall(filepath.Join(linked.own, "gitdir"))) == resolveFrom(checkout, ".git")
	}
	linked.common = linked.own
	back := worktreeSetting.FindStringSubmatch(readSmall(filepath.Join(linked.own, "config")))
	return linked, back != nil && resolveFrom(linked.own, back[1]) == resolveFrom(checkout, ".")
}

// readSmall returns "" for anything but a small regular file.
func readSmall(name string) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	content, _ := os.ReadFile(name)
	return strings.TrimSpace(string(content))
}

// resolveFrom returns "" for a path that does not exist.
func resolveFrom(dir, name string) string {
	if !filepath.IsAbs(name) {
		dir, _ = filepath.Abs(dir)
		dir, _ = filepath.EvalSymlinks(dir)
		name = filepath.Join(dir, name)
	}
	resolved, _ := filepath.EvalSymlinks(name)
	return resolved
}

// walk visits the repository as if it lay at rel.
func (l linkedGitDir) walk(rel string, visit func(node) error, descend func(parent *os.Root, rel string) error) error {
	own, ownErr := os.OpenRoot(l.own)
	common, err := os.OpenRoot(l.common)
	if err := errors.Join(ownErr, err); err != nil {
		return err
	}
	defer own.Close()
	defer common.Close()
	self, _, err := visitOne(node{parent: common, path: "."}, func(n node) error { n.path = rel; return visit(n) })
	if self != nil {
		self.Close()
	}
	shared, _ := filepath.Glob(filepath.Join(l.own, "sharedindex.*"))
	for from, names := range map[*os.Root][]string{
		own:    append([]string{"HEAD", "index"}, shared...),
		common: {"config", "hooks", "info", "lfs", "objects", "packed-refs", "refs", "reftable", "shallow"},
	} {
		for _, name := range names {
			if _, missing := from.Lstat(filepath.Base(name)); err == nil && missing == nil {
				err = descend(from, path.Join(rel, filepath.Base(name)))
			}
		}
	}
	return err
}

// relink has the repository's settings sent so that they fit its new place. The last value of a key counts.
func (w *Writer) relink(l linkedGitDir) error {
	config := filepath.Join(l.common, "config")
	info, err := os.Lstat(config)
	if err != nil || w.pass != passFinal || w.substituteFor(info) != nil {
		return err
	}
	content, err := os.ReadFile(config)
	w.Substitute(info, append(content, "\n[core]\n\tbare = false\n\tworktree = ..\n"...))
	return err
}
