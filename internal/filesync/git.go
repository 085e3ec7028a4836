package filesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// GitIgnored returns those of the changed paths, and of the folders above them, that git ignores in dir.
// They need not exist there, and dir need not be a checkout. Without any ignore rules, git is not needed.
func GitIgnored(ctx context.Context, dir string, changes []Change) (map[string]bool, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	queries, hasRules := ignoreQueries(dir, changes)
	top, gitDir := findCheckout(dir)
	if len(queries) == 0 || !hasRules && gitDir == "" {
		return nil, nil
	}
	ignored, err := askGit(ctx, dir, top, gitDir, queries)
	if err == nil && top != dir && ignored["."] { // The folder was named, so only the rules in it count.
		ignored, err = askGit(ctx, dir, dir, "", queries)
	}
	delete(ignored, ".")
	return ignored, err
}

// ignoreQueries returns the paths to ask git about, and whether a folder on the way to one has a .gitignore.
func ignoreQueries(dir string, changes []Change) (queries []string, hasRules bool) {
	hasRules = exists(filepath.Join(dir, ".gitignore"))
	descend := map[string]bool{} // For each path that was seen: whether to ask about what is in it.
	for _, change := range changes {
		name := "."
		for part := range strings.SplitSeq(change.Path, "/") {
			name = path.Join(name, part)
			if _, seen := descend[name]; !seen && name != "." && part != ".git" && part != ".." {
				query := "./" + name
				descend[name] = false
				if name != change.Path || change.IsFolder {
					// git fails for a path beyond a symlink, and needs to be told that a missing one is a folder.
					info, err := os.Lstat(filepath.Join(dir, name))
					if descend[name] = err != nil || info.IsDir(); err != nil {
						query += "/"
					}
					hasRules = hasRules || exists(filepath.Join(dir, name, ".gitignore"))
				}
				queries = append(queries, query)
			}
			if !descend[name] {
				break
			}
		}
	}
	return queries, hasRules
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// findCheckout returns the top of the checkout that dir is in, and its git directory. Outside one they are dir and "".
func findCheckout(dir string) (top, gitDir string) {
	for top = dir; !exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return dir, ""
		}
	}
	gitDir = filepath.Join(top, ".git")
	if link, err := os.ReadFile(gitDir); err == nil { // A worktree or a submodule.
		if gitDir = strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:")); !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(top, gitDir)
		}
	}
	return top, gitDir
}

// askGit gives git an empty repository in place of the checkout's own, whose
// configuration can name programs to run, and may be another user's.
func askGit(ctx context.Context, dir, top, gitDir string, queries []string) (map[string]bool, error) {
	empty, err := os.MkdirTemp("", "bulkhead-git")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(empty)
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG")
	})
	env = append(env, "GIT_DIR="+empty, "GIT_WORK_TREE="+top)
	git := func(input string, args ...string) ([]string, error) {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = dir, env, strings.NewReader(input), &stderr
		out, err := cmd.Output()
		if err != nil && cmd.ProcessState.ExitCode() != 1 { // 1 means that nothing is ignored.
			return nil, fmt.Errorf("ask git what it ignores: %w %s", err, strings.TrimSpace(stderr.String()))
		}
		return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), nil
	}
	if _, err := git("", "init", "--quiet", "--template="); err != nil {
		return nil, err
	}
	if excludes, err := os.ReadFile(filepath.Join(gitDir, "info", "exclude")); gitDir != "" && err == nil {
		info := filepath.Join(empty, "info")
		if err := errors.Join(os.Mkdir(info, 0o700), os.WriteFile(filepath.Join(info, "exclude"), excludes, 0o600)); err != nil {
			return nil, err
		}
	}
	matched, err := git(".\x00"+strings.Join(queries, "\x00"), "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil {
		return nil, err
	}
	ignored := map[string]bool{}
	for _, name := range matched {
		ignored[path.Clean(name)] = true
	}
	if gitDir == "" || len(ignored) == 0 {
		return ignored, nil
	}
	env = append(env, "GIT_INDEX_FILE="+filepath.Join(gitDir, "index"))
	tracked, _ := git("", "ls-files", "-z") // With an index that cannot be read, more is left alone.
	for _, name := range tracked {
		for ; name != "."; name = path.Dir(name) {
			delete(ignored, name)
		}
	}
	return ignored, nil
}
