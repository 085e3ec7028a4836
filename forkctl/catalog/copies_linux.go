package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"bulkhead/internal/crashpoint"
	"bulkhead/internal/durable"
)

const copySuffix = ".json"

// copies is the folder beside the images that holds each record once more.
type copies string

func (dir copies) path(guid string) string { return filepath.Join(string(dir), guid+copySuffix) }

// write waits for the disk only for a grand, so that a fork costs no further flush.
func (dir copies) write(e entry) error {
	stored, err := e.encode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return err
	}
	if e.Repo.Kind.IsGrand() {
		return durable.WriteFile(dir.path(e.Repo.GUID), stored, 0o600)
	}
	return durable.WriteFileUnsynced(dir.path(e.Repo.GUID), stored, 0o600)
}

func (dir copies) remove(guid string) error {
	if err := os.Remove(dir.path(guid)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	crashpoint.Pass()
	return nil
}

// read passes over the copies that are damaged. It returns nil if there is no such folder.
func (dir copies) read() (map[string]entry, error) {
	files, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, file := range files {
		guid, isCopy := strings.CutSuffix(file.Name(), copySuffix)
		if !isCopy || strings.HasPrefix(guid, ".") {
			continue
		}
		var e entry
		stored, err := os.ReadFile(dir.path(guid))
		if err == nil {
			e, err = decode(guid, stored)
		}
		switch {
		case err == nil:
			entries[guid] = e
		case errors.Is(err, ErrNewer):
			return nil, fmt.Errorf("read %s: %w", dir.path(guid), err)
		default:
			slog.Warn("the pool's copy of a record cannot be read", "file", dir.path(guid), "error", err)
		}
	}
	return entries, durable.RemoveDrafts(string(dir), "")
}
