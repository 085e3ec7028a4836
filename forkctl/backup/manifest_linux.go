package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

const (
	manifestVersion = 1
	manifestDir     = "bulkhead"
	manifestFile    = "manifest.json"
)

// Manifest is what a repo has outside its image. It holds the secrets' values.
type Manifest struct {
	Version   int    `json:"version"`
	Name      string `json:"name"`
	GUID      string `json:"guid"`
	LineageID int    `json:"lineage_id"`
	Size      int64  `json:"size"`
	// Used is how much of Size the files took.
	Used int64 `json:"used"`
	// Files is how many regular files there were. restic keeps a snapshot even if it could not read some.
	Files     int                 `json:"files"`
	Encrypted bool                `json:"encrypted"`
	Project   string              `json:"project,omitempty"`
	Grants    []isolate.Grant     `json:"grants,omitempty"`
	Egress    egress.Limits       `json:"egress,omitzero"`
	Resume    []catalog.Container `json:"resume,omitempty"`
	Secrets   secretsfs.State     `json:"secrets"`
	Withheld  []string            `json:"withheld,omitempty"`
	ClosedFor string              `json:"closed_for,omitempty"`
	// SavedGrants are the granted paths whose files the snapshot has.
	SavedGrants []string `json:"saved_grants,omitempty"`
	// Folds are the paths of the folders that were too deep for restic; see prepare.
	Folds [][]byte `json:"folds,omitempty"`
}

// inMemory returns a folder that holds the manifest: a tmpfs that is mounted
// nowhere, so that not even a crash leaves the secrets behind.
func (m Manifest) inMemory() (*os.File, error) {
	m.Version = manifestVersion
	content, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	defer clear(content)
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	folder := os.NewFile(uintptr(fd), manifestDir)
	if err := os.WriteFile(fmt.Sprintf("/proc/self/fd/%d/%s", fd, manifestFile), content, 0o600); err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

// Manifest reads that of a snapshot.
func (s Store) Manifest(ctx context.Context, snapshot Snapshot) (Manifest, error) {
	content, err := s.output(ctx, "dump", "--no-lock", snapshot.ID, "/"+manifestDir+"/"+manifestFile)
	defer clear(content)
	if err != nil {
		return Manifest{}, err
	}
	m, err := parseManifest(content)
	if err != nil {
		return Manifest{}, fmt.Errorf("backup %s %w", snapshot.ID, err)
	}
	return m, nil
}

func parseManifest(content []byte) (m Manifest, _ error) {
	switch err := json.Unmarshal(content, &m); {
	case m.Version > manifestVersion:
		return Manifest{}, fmt.Errorf("has version %d, and this Bulkhead reads version %d: upgrade Bulkhead", m.Version, manifestVersion)
	case err != nil || m.Version != manifestVersion: // The cause may quote a value.
		return Manifest{}, errors.New("has a damaged manifest: name another with --snapshot")
	}
	return m, nil
}
