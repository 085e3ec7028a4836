package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/internal/fault"
)

// errNotGrand means that a repo is expendable, and so has no backups.
var errNotGrand = fault.New(fault.Usage, "is not a grand, and only grands are backed up").
	Try("Take a checkpoint instead", "bulkhead", "repo", "checkpoint", "--name", fault.Repo)

// Backups makes and verifies a grand's backups.
type Backups struct {
	repo *Repo
	// running is the backup under way, which does not hold the repo's opLock.
	running atomic.Pointer[backupRun]
}

type backupRun struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// BackupOptions replace those of the repo's last good backup, if they are set.
type BackupOptions struct {
	Target *backup.Target
	Keep   string
	// Exclude adds to the granted paths that are left out, and Include takes from them.
	Exclude, Include []string
}

// Make copies the repo as it is now to a store, while it goes on serving.
// After an error the store's older backups and the repo's options are as they were.
func (b *Backups) Make(ctx context.Context, job *Job, options BackupOptions) (summary backup.Summary, retErr error) {
	r := b.repo
	if !r.record.IsGrand() {
		return summary, r.record.Error(errNotGrand)
	}
	keep := cmp.Or(options.Keep, r.Record().Backup.Keep, backup.DefaultKeep)
	retention, err := backup.ParseKeep(keep)
	if err != nil {
		return summary, err
	}
	excluded, err := excludedGrants(r.Record(), options)
	if err != nil {
		return summary, err
	}
	ctx, release := r.untilInterrupted(ctx)
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !b.running.CompareAndSwap(nil, &backupRun{cancel, make(chan struct{})}) {
		return summary, r.record.Error(fmt.Errorf("%w with another backup", catalog.ErrBusy))
	}
	defer func() { close(b.running.Swap(nil).done) }()
	defer func() {
		if retErr = withCause(ctx, retErr); retErr != nil && !errors.Is(retErr, errNoTarget) {
			_ = r.record.Update(func(record *catalog.Repo) { record.Backup.Failed = time.Now().UTC() }) // The repo may be gone.
		}
	}()

	store, snapshots, err := b.openStore(ctx, job, options.Target)
	if err != nil {
		return summary, err
	}
	parent, _ := backup.Pick(snapshots, "", b.owns) // The first has none.
	source := backup.Source{Parent: parent.ID}
	if summary, err = b.save(ctx, job, store, &source, excluded); err != nil {
		return summary, err
	}
	if err := b.keepTarget(store.Target); err != nil {
		return summary, err
	}
	err = r.record.Update(func(record *catalog.Repo) {
		record.Backup = catalog.Backup{
			Time: source.Cloned, Snapshot: summary.Snapshot, Keep: keep, Verified: record.Backup.Verified, VerifyFailed: record.Backup.VerifyFailed,
			Grants: pathsOf(source.Grants), ExcludedGrants: excluded,
		}
	})
	if err != nil {
		return summary, err
	}
	if err := job.Step("expire old backups", func() error { return store.Expire(ctx, r.Name(), r.record.GUID, retention) }); err != nil {
		job.Warnf("the backup is good, but old ones stay until the next: %v", err)
	}
	return summary, nil
}

func (b *Backups) owns(snapshot backup.Snapshot) bool { return snapshot.GUID() == b.repo.record.GUID }

// openStore makes a store only where one is named: a scheduled run must fail if its disk is not mounted.
func (b *Backups) openStore(ctx context.Context, job *Job, named *backup.Target) (store backup.Store, snapshots []backup.Snapshot, err error) {
	store = backup.Store{Cache: b.cacheDir(), Progress: job.Progress}
	open := backup.Store.Snapshots
	if named != nil {
		store.Target, open = *named, backup.Store.OpenOrInit
	} else if store.Target, err = b.Target(); err != nil {
		return store, nil, err
	}
	if err := b.repo.m.checkBackupTarget(job, store.Target); err != nil {
		return store, nil, err
	}
	job.Progress("open the store")
	snapshots, err = open(store, ctx)
	return store, snapshots, err
}

// save holds the repo's opLock only for the clone, so that image and secrets are of
// one moment. After a crash the clone is a stray.
func (b *Backups) save(ctx context.Context, job *Job, store backup.Store, source *backup.Source, excluded []string) (_ backup.Summary, retErr error) {
	r := b.repo
	id := r.Checkpoints.ImageID("backup-" + checkpoint.RandomID())
	source.Dir = r.m.images.MountPoint(id)
	defer func() { retErr = errors.Join(retErr, r.m.images.RemoveCopy(context.WithoutCancel(ctx), id)) }()
	err := r.operate(ctx, job, func(ctx context.Context) error {
		job.Progress("checkpoint")
		secrets, err := r.Secrets.Load()
		if err := cmp.Or(err, r.m.pool.EnsureHeadroom(ctx)); err != nil {
			return err
		}
		record := r.Record()
		source.Grants = grantsWithData(record.Grants, excluded)
		source.Cloned, source.Manifest = time.Now().UTC(), backup.Manifest{
			Name: r.Name(), GUID: r.record.GUID, LineageID: record.LineageID, Size: record.Size, Encrypted: record.Encrypted,
			Project: record.Project, Grants: record.Grants, Egress: record.Egress.Limits, Resume: record.Resume, Secrets: secrets,
		}
		return r.image.Clone(ctx, r.record.GUID, id)
	})
	if err == nil {
		err = r.image.MountCopy(ctx, id)
	}
	if err != nil {
		return backup.Summary{}, err
	}
	job.Progress("back up")
	return store.Save(ctx, *source)
}

// cancel returns once no backup has a clone of the image mounted.
func (b *Backups) cancel() {
	if run := b.running.Load(); run != nil {
		run.cancel(b.repo.record.Error(fmt.Errorf("%w by a command that unmounted it", ErrInterrupted)))
		<-run.done
	}
}
