package filesync

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// Reason is why a path is left alone.
type Reason string

// The reasons.
const (
	Written Reason = "containers write here"
	Ignored Reason = "git ignores it"
	Lifted  Reason = "its secrets were lifted"
)

// Holds are the paths that a sync leaves alone, each with all that is beneath it.
// For any file, the innermost named or held path decides.
type Holds struct {
	Named []string
	Held  map[string]Reason
}

// Add holds a path, unless that very path is named.
func (h *Holds) Add(name string, reason Reason) {
	if h.Held == nil {
		h.Held = map[string]Reason{}
	}
	if !slices.Contains(h.Named, name) {
		h.Held[name] = cmp.Or(h.Held[name], reason)
	}
}

// AddWritten holds the binds that lie in root, the folder that is copied to. Both are relative to /repo.
// A bind above root does not count, since root is then named.
func (h *Holds) AddWritten(root string, binds []string) {
	for _, bind := range binds {
		if bind == root {
			h.Add(".", Written)
		} else if name, inside := strings.CutPrefix(bind, root+"/"); inside || root == "." {
			h.Add(name, Written)
		}
	}
}

// AddIgnored holds the outermost of the paths that git ignores. All in an ignored folder that is named is copied.
func (h *Holds) AddIgnored(ignored map[string]bool) {
	for name := range ignored {
		if !ignored[path.Dir(name)] {
			h.Add(name, Ignored)
		}
	}
}

// Covers reports whether a path is left alone.
func (h *Holds) Covers(name string) bool {
	for h.Held[name] == "" && !slices.Contains(h.Named, name) && name != path.Dir(name) {
		name = path.Dir(name)
	}
	return h.Held[name] != ""
}

// Paths lists what is held.
func (h *Holds) Paths() []string { return slices.Sorted(maps.Keys(h.Held)) }

// Filter returns rules for rsync's --exclude-from with --from0. The first that matches counts, so inner paths come first.
func (h *Holds) Filter() string {
	paths := slices.Concat(h.Paths(), h.Named)
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(depth(b), depth(a)) })
	var rules strings.Builder
	for _, name := range paths {
		sign := "- "
		if h.Held[name] == "" {
			sign = "+ "
			for above := path.Dir(name); above != "."; above = path.Dir(above) {
				rules.WriteString("+ " + pattern(above, "/") + "\x00")
			}
		}
		if name == "." {
			rules.WriteString(sign + "/**\x00")
			continue
		}
		rules.WriteString(sign + pattern(name, "") + "\x00")
		if len(h.Named) > 0 { // rsync may then enter a folder that is held.
			rules.WriteString(sign + pattern(name, "/**") + "\x00")
		}
	}
	return rules.String()
}

func depth(name string) int {
	if name == "." {
		return 0
	}
	return 1 + strings.Count(name, "/")
}

var wildcards = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// pattern matches exactly one name. rsync takes a backslash for an escape only in a pattern that has a wildcard.
func pattern(name, suffix string) string {
	if strings.ContainsAny(name+suffix, "*?[") {
		name = wildcards.Replace(name)
	}
	return "/" + name + suffix
}
