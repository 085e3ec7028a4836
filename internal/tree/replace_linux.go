package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
)

// Replace gives a file that still holds old a new content, in one step. It keeps
// the owner, mode and ACL, and the symlinks that lead to the file.
func (t Tree) Replace(name string, old, content []byte) error {
	name, err := t.Resolve(name)
	if err != nil {
		return err
	}
	var was Entry
	var acl []byte
	err = t.Find(name, func(e Entry) error {
		was = e
		return e.withFile(os.O_RDONLY, func(fd int, _ int64) (err error) {
			acl, err = AccessACL.Of(fd)
			return err
		})
	})
	if err != nil {
		return err
	}
	draft := path.Join(path.Dir(name), ".bulkhead-new")
	if err := t.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := t.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Chown(int(was.Uid), int(was.Gid)), AccessACL.Set(int(file.Fd()), acl), file.Chmod(fs.FileMode(was.Mode).Perm()), file.Sync(), file.Close())
	if now, _ := t.ReadUpTo(name, int64(len(old))+1); err == nil && !bytes.Equal(now, old) {
		err = fmt.Errorf("%q was edited meanwhile, and is left as it is: run the command again", name)
	}
	if err != nil {
		return errors.Join(err, t.Remove(draft))
	}
	return t.Rename(draft, name)
}
