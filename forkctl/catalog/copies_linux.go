package catalog

import (
	"encoding/json"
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

// write waits for the disk only for a grand or a change of rights, so that making a fork costs no further flush.
// A copy with outdated rights that cannot be replaced is removed, or a rebuild would bring them back.
func (dir copies) write(e entry) error {
	stored, err := e.encode()
	if err != nil {
		return err
	}
	guid := e.Repo.GUID
	old, err := dir.readOne(guid)
	outdated := err == nil && !old.Repo.Intent.makes() && !sameRights(old.Repo, e.Repo)
	write := durable.WriteFileUnsynced
	if outdated || e.Repo.Kind.IsGrand() {
		write = durable.WriteFile
	}
	if err = os.MkdirAll(string(dir), 0o700); err == nil {
		err = write(dir.path(guid), stored, 0o600)
	}
	if err != nil && outdated {
		return errors.Join(err, dir.remove(guid), durable.Sync(string(dir)))
	}
	return err
}

// sameRights compares what a repo may reach, and who may reach it.
func sameRights(a, b Repo) bool {
	rights := func(r Repo) string {
		stored, _ := json.Marshal(Repo{Grants: r.Grants, Egress: r.Egress, Ownership: r.Ownership, Private: r.Private, Shared: r.Shared, Trashed: r.Trashed, ClosedFor: r.ClosedFor}) // All of both has been encoded.
		return string(stored)
	}
	return rights(a) == rights(b)
}

func (dir copies) readOne(guid string) (entry, error) {
	stored, err := os.ReadFile(dir.path(guid))
	if err != nil {
		return entry{}, err
	}
	return decode(guid, stored)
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
		switch e, err := dir.readOne(guid); {
		case err == nil:
			entries[guid] = e
		case errors.Is(err, ErrNewer):
			return nil, fmt.Errorf("read %s: %w", dir.path(guid), err)
		default:
			slog.Warn("the pool's copy of a record cannot be read", "file", dir.path(guid), "error", err)
		}
	}
	if err := durable.RemoveDrafts(string(dir), ""); err != nil { // A full pool must not keep the daemon from starting.
		slog.Warn("remove unfinished copies of records", "error", err)
	}
	return entries, nil
}
