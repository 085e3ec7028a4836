package project

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/forkctl/seed"
)

// addAlias makes a path that leaves /repo lead to target, if that works for its use.
func (p *Project) addAlias(o OutsidePath, target string) bool {
	from := o.inRepo
	// Where the whole folder can have the alias, paths that are added later work too.
	if rest := strings.TrimPrefix(target, repoDir); o.Relative != "" && strings.HasSuffix(from, rest) && seed.CanLink(strings.TrimSuffix(from, rest)) {
		from, target = strings.TrimSuffix(from, rest), repoDir
	}
	isBind := o.Use == UseBind || o.Use == UseVolumeDevice // Compose itself reads the others.
	if !seed.CanLink(from) && (!isBind || from == "/" || !path.IsAbs(from) && !strings.HasPrefix(from, "~/")) {
		return false
	}
	if p.aliases == nil {
		p.aliases = seed.Aliases{}
	}
	p.aliases[from] = target
	return true
}

// CopyIn makes a file or folder from elsewhere on this machine travel with the project, and serve the binds of paths in it.
func (p *Project) CopyIn(name string) error {
	dir, err := filepath.Abs(name)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot copy %q: %w", name, err)
	}
	if within(p.realDir, dir) || within(dir, p.realDir) {
		return fmt.Errorf("cannot copy %q, which overlaps the project's folder", name)
	}
	before := len(p.OutsidePaths)
	p.OutsidePaths = slices.DeleteFunc(p.OutsidePaths, func(o OutsidePath) bool {
		resolved := realPath(o.HostPath)
		return o.Copyable() && within(resolved, dir) && p.addAlias(o, path.Join(repoDir, seed.CopiesDir, filepath.ToSlash(resolved)))
	})
	if slices.ContainsFunc(p.copies, func(other string) bool { return within(dir, other) }) {
		return nil
	}
	if len(p.OutsidePaths) == before {
		return fmt.Errorf("no service binds %q, so it need not be copied", name)
	}
	p.copies = append(slices.DeleteFunc(p.copies, func(other string) bool { return within(other, dir) }), dir)
	return nil
}

func (p *Project) copiedFolders() []string {
	return slices.DeleteFunc(slices.Clone(p.copies), func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && !info.IsDir()
	})
}
