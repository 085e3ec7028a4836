// Package durable publishes files so that a power cut leaves the old state or the new one.
package durable

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
)

// WriteFile replaces path in one step, and returns once the change is on disk.
func WriteFile(path string, data []byte, perm os.FileMode) error {
	if err := atomicwriter.WriteFile(path, data, perm); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Rename moves a finished file or folder to its name, and returns once both are on disk.
func Rename(from, to string) error {
	if err := Sync(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes a file, or a folder's list of names.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
