package review

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/tree"
	"bulkhead/isolate/plan"
)

const (
	// maxConsulted bounds one hook or compose file that is read though it has not changed, and maxAllConsulted all.
	maxConsulted    = 1 << 20
	maxAllConsulted = 32 << 20
	maxPatterns     = 1000
)

// roles are the files, of any name, that the starting point uses as hook files, env files and the like. The fork cannot
// change this set: if it names another such file, the file that does the naming is held back.
type roles struct {
	paths map[string]Hold
	// envFiles are the paths that a variable is part of.
	envFiles  []*regexp.Regexp
	consulted int
}

func (s *roles) holdOf(unsafePath string) Hold {
	if hold := s.paths[unsafePath]; hold != "" {
		return hold
	}
	if slices.ContainsFunc(s.envFiles, func(pattern *regexp.Regexp) bool { return pattern.MatchString(unsafePath) }) {
		return EnvFile
	}
	return ""
}

// following lends out the tree with its symlinks followed as in a sandbox.
func (t Tree) following(use func(tree.Tree) error) error {
	root, err := os.OpenRoot(t.Name())
	if err != nil {
		return err
	}
	defer root.Close()
	return use(tree.Tree{Root: root, At: plan.WorkingDir})
}

// IsConsulted holds for the names of the files that a comparison may read though they have not changed. It is quicker than holdByName.
func IsConsulted(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "compose") || strings.HasPrefix(name, ".env") || hooks.IsFileName(name)
}

// note is told of every symlink of the starting point, and of every file for which IsConsulted holds.
func (s *roles) note(before Tree, c Change) error {
	if !c.Old.hasContent() {
		return nil
	}
	if !c.Old.isSymlink() && !IsConsulted(path.Base(c.Path)) {
		return nil
	}
	if hold := holdByName(c.Path); hold != "" {
		return before.following(func(files tree.Tree) error { return s.add(files, c.Path, hold) })
	}
	return nil
}

// add holds the file that name leads to, and those that it names in turn.
func (s *roles) add(files tree.Tree, name string, hold Hold) error {
	const costOfALook = 256
	if s.consulted += costOfALook; s.consulted > maxAllConsulted {
		return fmt.Errorf("%w: the compose and hook files take more than %d MiB", ErrTooMuch, maxAllConsulted>>20)
	}
	target, err := files.Resolve(name)
	if err != nil || s.paths[target] != "" {
		return nil //nolint:nilerr // It leads to nothing that could be carried.
	}
	s.paths[target] = hold
	if hold == Dockerfile || hold == EnvFile && path.Base(name) != ".env" {
		return nil
	}
	content, _ := files.ReadUpTo(target, maxConsulted) // What is no file names none.
	s.consulted += len(content)
	for _, m := range mentions(hold, content) {
		if err := s.addMention(files, path.Dir(name), m); err != nil {
			return err
		}
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{[^}]*\}+|\$\w+`)

func (s *roles) addMention(files tree.Tree, dir string, m mention) error {
	if inside, absolute := strings.CutPrefix(m.path, plan.WorkingDir+"/"); absolute {
		dir, m.path = ".", inside
	}
	if !variable.MatchString(m.path) {
		return s.add(files, path.Join(dir, m.path), m.hold)
	}
	if m.hold != EnvFile || len(s.envFiles) == maxPatterns {
		return nil
	}
	// A variable stands for any text within a name, or at the start for a folder. A default is a path too.
	const wild = "\x00"
	if parts := withDefault.FindStringSubmatch(m.path); parts != nil {
		if err := s.add(files, path.Join(dir, parts[1]+parts[2]+parts[3]), m.hold); err != nil {
			return err
		}
	}
	spelled := variable.ReplaceAllString(m.path, wild)
	if spelled == wild { // It could be any file.
		return nil
	}
	pattern := "^" + regexp.QuoteMeta(path.Join(dir, spelled))
	if rest, found := strings.CutPrefix(spelled, wild+"/"); found {
		pattern = "(^|/)" + regexp.QuoteMeta(rest)
	}
	if compiled, err := regexp.Compile(strings.ReplaceAll(pattern, wild, "[^/]*") + "$"); err == nil {
		s.envFiles = append(s.envFiles, compiled)
	}
	return nil
}

var withDefault = regexp.MustCompile(`^([^$]*)\$\{\w+:?-([^}$]*)\}([^$]*)$`)
