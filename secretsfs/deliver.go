package secretsfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"bulkhead/internal/reference"
)

// Deliver updates a cell's tmpfs to match the state. Files are changed in place, because running containers have them
// mounted.
func (s State) Deliver(tmpfs *os.Root) error {
	env, files := map[string]string{}, map[string]Value{}
	for key, mode := range s.Modes() {
		if mode == AsFile {
			files[key] = s.delivered(key)
		} else {
			env[key] = string(s.delivered(key))
		}
	}
	if err := errors.Join(deliverEnv(tmpfs, env), deliverFiles(tmpfs, files)); err != nil {
		return fmt.Errorf("deliver the secrets: %w", err)
	}
	return nil
}

func deliverEnv(tmpfs *os.Root, env map[string]string) error {
	const draft = reference.EnvFile + ".new"
	content, _ := json.Marshal(env) // Strings always encode.
	if err := overwrite(tmpfs, draft, content); err != nil {
		return err
	}
	return tmpfs.Rename(draft, reference.EnvFile)
}

func deliverFiles(tmpfs *os.Root, files map[string]Value) error {
	if err := errors.Join(tmpfs.MkdirAll(reference.ContentDir, 0o755), tmpfs.MkdirAll(reference.NameDir, 0o755)); err != nil {
		return err
	}
	delivered, err := fs.ReadDir(tmpfs.FS(), reference.NameDir)
	for _, entry := range delivered {
		if _, kept := files[entry.Name()]; !kept {
			// The emptied file stays, so that a later value reaches the containers that have it.
			err = errors.Join(err, overwrite(tmpfs, path.Join(reference.ContentDir, entry.Name()), nil), tmpfs.Remove(path.Join(reference.NameDir, entry.Name())))
		}
	}
	for key, value := range files {
		err = errors.Join(err, overwrite(tmpfs, path.Join(reference.ContentDir, key), value), overwrite(tmpfs, path.Join(reference.NameDir, key), nil))
	}
	return err
}

// overwrite replaces a file's content without ever leaving it empty. It does nothing if the content is already right.
func overwrite(tmpfs *os.Root, name string, content []byte) error {
	if old, err := tmpfs.ReadFile(name); err == nil && bytes.Equal(old, content) {
		return nil
	}
	file, err := tmpfs.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o444)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Close())
}
