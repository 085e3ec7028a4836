// Package durable publishes files so that a power cut leaves the old state or the new one.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"bulkhead/internal/crashpoint"
)

// draftPrefix is what atomicwriter puts before a file's name until the file is whole.
const draftPrefix = ".tmp-"

// WriteFile replaces path in one step, and returns once the change is on disk.
func WriteFile(path string, data []byte, perm os.FileMode) error {
	draft, err := atomicwriter.New(path, perm)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	crashpoint.Pass()
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// WriteFileUnsynced is WriteFile for a path with one writer, who does not wait for the disk.
// A killed process leaves the old file or the new one; a power cut soon after may leave an empty one.
func WriteFileUnsynced(path string, data []byte, perm os.FileMode) error {
	draft := filepath.Join(filepath.Dir(path), draftPrefix+filepath.Base(path))
	if err := os.WriteFile(draft, data, perm); err != nil {
		_ = os.Remove(draft) // It may never have been made.
		return err
	}
	defer crashpoint.Pass()
	return os.Rename(draft, path)
}

// RemoveDrafts removes what killed writers left of the files in dir whose names
// start with prefix. Nobody may be writing one.
func RemoveDrafts(dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix+prefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Rename moves a finished file or folder to its name, and returns once both are on disk.
func Rename(from, to string) error {
	if err := flush(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes a file, or a folder's list of names.
func Sync(path string) error {
	defer crashpoint.Pass()
	return flush(path)
}

func flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
