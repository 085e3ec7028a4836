// Package image is one repo's disk image, with its lock, its mount and its key.
package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
	"bulkhead/secretsfs"
)

// Store is what the images of a host share.
type Store struct {
	Pool    *volume.Pool
	Vault   *secretsfs.Vault
	Secrets *secretsfs.Store
	// MountsDir has a mount point for each mounted image or copy.
	MountsDir string
	// Overcommit lets forks be mounted on a pool without quotas that could not hold them all.
	Overcommit bool
	// Forks lists the images of forks and scratch repos.
	Forks func() []*Image

	// reserving makes forks claim space one at a time, in a pool without quotas.
	reserving sync.Mutex
}

// Of returns a repo's image, which need not exist yet.
func (s *Store) Of(record *catalog.Handle) *Image { return &Image{Store: s, record: record} }

// MountPoint returns where the image or copy with that id is mounted.
func (s *Store) MountPoint(id string) string { return filepath.Join(s.MountsDir, id) }

// RemoveCopy unmounts and removes a copy. Its image goes last, since that is how a stray copy is found after a crash.
func (s *Store) RemoveCopy(ctx context.Context, id string) error {
	if err := errors.Join(s.unmountCopy(ctx, id), s.Secrets.Remove(id)); err != nil {
		return err
	}
	return s.Pool.Remove(ctx, id)
}

func (s *Store) unmountCopy(ctx context.Context, id string) error {
	at := s.MountPoint(id)
	if _, err := os.Lstat(at); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := backup.UnmountGrants(at); err != nil {
		return err
	}
	if err := s.Pool.Unmount(ctx, id, at); err != nil {
		return err
	}
	return os.Remove(at)
}

// withinQuota runs a step after which the repo can take more of the pool: a mount, or a
// snapshot, which makes all of its blocks shared again.
//
// Where the pool has quotas, the kernel stops forks short of the grands' reserve. Elsewhere
// a fork's only bound is its image's size, so that much is set aside for each one that is mounted.
func (i *Image) withinQuota(ctx context.Context, step func() error) error {
	s, guid := i.Store, i.record.GUID
	if s.Pool.HasQuotas() {
		if err := s.Pool.Account(guid, guid, !i.record.IsGrand()); err != nil {
			return err
		}
	} else if !i.record.IsGrand() && !s.Overcommit {
		s.reserving.Lock()
		defer s.reserving.Unlock()
		var bytes int64
		for _, fork := range s.Forks() {
			if mounted, _ := fork.isMounted(); mounted || fork == i {
				bytes += fork.record.Get().Size
			}
		}
		if err := s.Pool.SetAside(ctx, bytes); err != nil {
			return err
		}
	}
	return step()
}
