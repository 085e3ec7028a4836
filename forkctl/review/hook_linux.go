package review

import (
	"path"
	"strings"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/tree"
)

// noteHook looks for an inspect hook where the hooks' runner would.
func (f *Files) noteHook(c Change) error {
	if f.HasInspect || strings.Count(c.Path, "/") > 1 || !hooks.IsFileName(path.Base(c.Path)) {
		return nil
	}
	if f.hookFiles++; f.hookFiles > hooks.MaxFiles {
		f.HasInspect = true // The runner will know.
		return nil
	}
	for _, side := range []Tree{f.Before, f.After} {
		err := side.following(func(files tree.Tree) error {
			content, _ := files.ReadUpTo(c.Path, maxConsulted) // What is no file of the folder defines nothing.
			f.HasInspect = f.HasInspect || hooks.DefinesInspect(content)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
