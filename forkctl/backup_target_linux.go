package forkctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/backup"
	"bulkhead/internal/fault"
	"bulkhead/internal/pathutil"
	"bulkhead/secretsfs"
)

const backupCacheDir = "backup-cache"

// errNoTarget means that a repo has never been backed up.
var errNoTarget = fault.New(fault.Usage, "has no place for its backups yet").Try("Make the first backup with --to", "bulkhead", "repo", "backup", "--help")

// Target returns where the repo's last good backup went.
func (b *Backups) Target() (target backup.Target, _ error) {
	r := b.repo
	sealed, err := r.m.vault.BackupAccess(r.record.GUID)
	defer clear(sealed)
	if errors.Is(err, secretsfs.ErrNoKey) {
		return target, r.record.Error(errNoTarget)
	}
	if err == nil {
		err = json.Unmarshal(sealed, &target)
	}
	return target, err
}

func (b *Backups) keepTarget(target backup.Target) error {
	plain, err := json.Marshal(target)
	if err != nil {
		return err
	}
	defer clear(plain)
	return b.repo.m.vault.SetBackupAccess(b.repo.record.GUID, plain)
}

func (b *Backups) cacheDir() string {
	return filepath.Join(b.repo.m.config.Root, backupCacheDir, b.repo.record.GUID)
}

// forget leaves the backups themselves alone.
func (b *Backups) forget() error {
	return errors.Join(b.repo.m.vault.RemoveBackupAccess(b.repo.record.GUID), os.RemoveAll(b.cacheDir()))
}

// ListBackups lists those of every repo in a store, newest first.
func (m *Manager) ListBackups(ctx context.Context, job *Job, target backup.Target) ([]backup.Snapshot, error) {
	if _, err := target.Folder(); err != nil {
		return nil, err
	}
	return backup.Store{Target: target, Progress: job.Progress}.Snapshots(ctx)
}

// checkBackupTarget refuses a folder that would be lost with the repo, or that a container can reach.
func (m *Manager) checkBackupTarget(job *Job, target backup.Target) error {
	folder, err := target.Folder()
	if folder == "" {
		return err
	}
	existing, err := filepath.EvalSymlinks(folder)
	for dir := folder; errors.Is(err, fs.ErrNotExist); {
		dir = filepath.Dir(dir)
		existing, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return fmt.Errorf("%s %w: %w", folder, backup.ErrBadTarget, err)
	}
	for _, own := range []string{m.config.Pool.Dir, m.config.Root, m.config.RunDir} {
		if own, err = filepath.EvalSymlinks(own); err != nil {
			return err
		}
		if pathutil.Within(existing, own) {
			return fmt.Errorf("%s %w: it is inside Bulkhead's own %s, and would be lost with it", folder, backup.ErrBadTarget, own)
		}
	}
	for _, repo := range m.List() {
		for _, grant := range repo.Record().Grants {
			if !grant.ReadOnly && pathutil.Within(existing, grant.Source) {
				return fmt.Errorf("%s %w: the containers of %s can write to it", folder, backup.ErrBadTarget, repo.Name())
			}
		}
	}
	if sameDevice(existing, m.config.Pool.Dir) || sameDevice(existing, m.config.Pool.BackingFile) {
		job.Warnf("%s is on the same filesystem as the pool, so one failed disk takes both", folder)
	}
	return nil
}

func sameDevice(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}
