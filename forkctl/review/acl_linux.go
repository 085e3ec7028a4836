package review

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"bulkhead/internal/tree"
)

// findACLs gives each new file or folder its ACL from the target, as the fork's does not show in a diff:
// that of the file which it replaces, or else the one that it would get if it were made in its place.
func (p *Plan) findACLs(target Tree) (err error) {
	p.acls = map[string][]byte{}
	defaults := map[string][]byte{}
	for _, c := range p.Changes {
		dir := path.Dir(c.Path)
		switch {
		case c.Old.isFile() && c.New.isFile():
			p.acls[c.Path], err = target.acl(c.Path, tree.AccessACL)
		case c.New.isFile(), c.New.IsFolder() && !c.Old.IsFolder():
			if _, known := defaults[dir]; !known {
				defaults[dir], err = target.acl(dir, tree.DefaultACL)
			}
			p.acls[c.Path], defaults[c.Path] = defaults[dir], defaults[dir]
		}
		if err != nil {
			return fmt.Errorf("find the ACL for %s: %w", Quote(c.Path), err)
		}
	}
	return nil
}

func (t Tree) acl(unsafePath string, kind tree.ACL) ([]byte, error) {
	file, err := t.open(unsafePath, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return kind.Of(int(file.Fd()))
}

// setACL comes before the mode is set.
func (p *Plan) setACL(stage Tree, slot string, c Change) error {
	list := p.acls[c.Path]
	if list == nil {
		return nil
	}
	file, err := stage.open(slot, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := tree.AccessACL.Set(int(file.Fd()), list); err != nil || !c.New.IsFolder() {
		return err
	}
	return tree.DefaultACL.Set(int(file.Fd()), list)
}
