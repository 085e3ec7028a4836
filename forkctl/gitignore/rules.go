// Package gitignore says which paths of a checkout git ignores, without running git.
//
// What it cannot read counts as no rule, so a doubt leaves a path visible.
package gitignore

import (
	"path"
	"slices"
	"strings"
)

// Rules are the patterns that hold in one folder, the weakest first.
type Rules []pattern

type pattern struct {
	// dir is the folder of the file that has the pattern, with a slash, or "" at the top.
	dir string
	// globs has one for each name of a path. Unless anchored, it is one glob for the last name.
	globs                          []string
	anchored, negated, foldersOnly bool
}

// With returns the rules with those of an ignore file in dir added.
func (r Rules) With(dir string, file []byte) Rules {
	if dir += "/"; dir == "./" {
		dir = ""
	}
	r = slices.Clip(r)
	for line := range strings.Lines(strings.TrimPrefix(string(file), "\ufeff")) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		p := pattern{dir: dir}
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.foldersOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		p.globs = strings.Split(toGoSyntax.Replace(strings.TrimPrefix(line, "/")), "/")
		if last := len(p.globs) - 1; p.anchored && p.globs[last] == "**" { // It needs at least one name.
			p.globs = append(p.globs[:last], "*", "**")
		}
		r = append(r, p)
	}
	return r
}

var toGoSyntax = strings.NewReplacer(`\[`, `\[`, `\\`, `\\`, "[!", "[^", "[-", `[\-`, "-]", `\-]`)

// Match reports whether the last pattern that matches a path excludes it. The folders above it do not count.
func (r Rules) Match(name string, isFolder bool) bool {
	for _, p := range slices.Backward(r) {
		if (isFolder || !p.foldersOnly) && p.matches(name) {
			return !p.negated
		}
	}
	return false
}

func (p pattern) matches(name string) bool {
	if !p.anchored {
		return matchName(p.globs[0], path.Base(name))
	}
	// Going back only to the last ** keeps the time polynomial.
	names, glob, star, retry := strings.Split(strings.TrimPrefix(name, p.dir), "/"), 0, -1, 0
	for i := 0; i < len(names); {
		switch {
		case glob < len(p.globs) && p.globs[glob] == "**":
			star, retry, glob = glob, i, glob+1
		case glob < len(p.globs) && matchName(p.globs[glob], names[i]):
			glob, i = glob+1, i+1
		case star >= 0:
			retry++
			glob, i = star+1, retry
		default:
			return false
		}
	}
	return !slices.ContainsFunc(p.globs[glob:], func(rest string) bool { return rest != "**" })
}

func matchName(glob, name string) bool {
	matched, _ := path.Match(glob, name) // A bad pattern matches nothing, as in git.
	return matched
}
