package review

import (
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/hooks"
)

const (
	maxHookFile  = 1 << 20
	maxHookFiles = 256
)

// noteHook looks for an inspect hook where the hooks' runner would.
func (f *Files) noteHook(c Change) error {
	if f.HasInspect || strings.Count(c.Path, "/") > 1 || !isHookName(path.Base(c.Path)) {
		return nil
	}
	if f.hookFiles++; f.hookFiles > maxHookFiles {
		f.HasInspect = true // The runner will know.
		return nil
	}
	for tree, node := range map[Tree]Node{f.Before: c.Old, f.After: c.New} {
		name := c.Path
		if node.isSymlink() {
			var err error
			if name, err = tree.linkTarget(c.Path, node); err != nil {
				return err
			}
			node, _ = tree.node(name) // One that leads out of the folder is not followed.
		}
		if node.isFile() && node.Size <= maxHookFile {
			content, err := tree.content(name, node)
			if err != nil {
				return err
			}
			f.HasInspect = f.HasInspect || hooks.DefinesInspect(content)
		}
	}
	return nil
}

// HookChanged reports whether a hook file is among the changes.
func (f *Files) HookChanged() bool {
	return slices.ContainsFunc(f.Changes, func(c Change) bool { return isHookName(path.Base(c.Path)) || f.linked[c.Path] == HookFile })
}

func isHookName(name string) bool {
	return slices.ContainsFunc(hooks.FileNames, func(hook string) bool { return strings.EqualFold(hook, name) })
}
