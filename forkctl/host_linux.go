package forkctl

import (
	"context"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

// errNotEncrypted is the failure to get the key of a repo that has none.
var errNotEncrypted = fault.New(fault.Failed, "is not encrypted").Try("Its image is plain ext4, which needs no key")

// Vault returns the store of the repos' keys.
func (m *Manager) Vault() *secretsfs.Vault { return m.vault }

// PoolUsage returns the pool's size and free space.
func (m *Manager) PoolUsage() (volume.Usage, error) { return m.pool.Usage() }

// ShutdownUnattended is Shutdown with nobody waiting.
func (m *Manager) ShutdownUnattended() error {
	return m.Shutdown(context.Background(), progress.Unattended(""))
}

// keepUnlocksUntilBoot spares a restarted daemon the passphrase, provided that no disk gets the key.
func (m *Manager) keepUnlocksUntilBoot() {
	var run unix.Statfs_t
	if unix.Statfs(m.config.RunDir, &run) == nil && run.Type == unix.TMPFS_MAGIC {
		m.vault.StayUnlockedIn(filepath.Join(m.config.RunDir, "unlocked.key"))
	}
}

// Unlock opens the vault, and waits for the grands that could not start without it.
func (m *Manager) Unlock(ctx context.Context, job *Job, passphrase string) error {
	if err := m.vault.Unlock(passphrase); err != nil {
		return err
	}
	job.Progress("start the grands that were up")
	var all sync.WaitGroup
	for _, r := range m.List() {
		if record := r.Record(); lifecycle.MustRun(record) && r.Cell.IfOpen() == nil || record.Intent == catalog.Resetting {
			all.Go(func() {
				// Not cancelled with ctx: a caller who leaves does not take production down again.
				if err := r.reconcileUnattended(context.WithoutCancel(ctx)); err != nil {
					job.Warnf("%s did not start: %v", r.Name(), err)
				}
			})
		}
	}
	all.Wait()
	return nil
}

// ImageKey returns the repo's LUKS2 file and the key that opens it, and all its lineage.
func (r *Repo) ImageKey() (image string, key []byte, err error) {
	if !r.Record().Encrypted {
		return "", nil, r.record.Error(errNotEncrypted)
	}
	key, err = r.m.vault.ImageKey(r.record.GUID)
	return r.m.pool.ImagePath(r.record.GUID), key, err
}
