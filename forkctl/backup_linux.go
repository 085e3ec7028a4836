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

// thinEvery is under a day, so that each daily backup is followed by a prune, and not each hourly one.
const thinEvery = 12 * time.Hour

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

	store, isUsual, err := b.storeAt(job, options.Target)
	if err != nil {
		return summary, err
	}
	// Each run of restic spends half a second on the password, so a backup to the usual store does not list it first.
	last := r.Record().Backup
	source := backup.Source{Parent: last.Snapshot}
	if isUsual = isUsual && last.Snapshot != ""; isUsual {
		summary, err = b.save(ctx, job, store, &source, excluded)
		isUsual = !errors.Is(err, backup.ErrGone)
	}
	if !isUsual {
		if source.Parent, err = b.latestIn(ctx, job, store, options.Target != nil); err == nil {
			summary, err = b.save(ctx, job, store, &source, excluded)
		}
	}
	if err != nil {
		return summary, err
	}
	if err := b.keepTarget(store.Target); err != nil {
		return summary, err
	}
	if !isUsual || keep != last.Keep {
		last.Thinned = time.Time{}
	}
	err = r.record.Update(func(record *catalog.Repo) {
		record.Backup = catalog.Backup{
			Time: source.Cloned, Snapshot: summary.Snapshot, Keep: keep, Verified: record.Backup.Verified, VerifyFailed: record.Backup.VerifyFailed,
			Thinned: last.Thinned, Grants: pathsOf(source.Grants), ExcludedGrants: excluded,
		}
	})
	if err != nil || time.Since(last.Thinned).Abs() < thinEvery {
		return summary, err
	}
	if err := job.Step("expire old backups", func() error { return store.Expire(ctx, r.Name(), r.record.GUID, retention) }); err != nil {
		job.Warnf("the backup is good, but old ones stay until the next: %v", err)
		return summary, nil
	}
	return summary, r.record.Update(func(record *catalog.Repo) { record.Backup.Thinned = source.Cloned })
}

func (b *Backups) owns(snapshot backup.Snapshot) bool { return snapshot.GUID() == b.repo.record.GUID }

// storeAt returns the named store, or else that of the last good backup, and whether the two are the same.
func (b *Backups) storeAt(job *Job, named *backup.Target) (store backup.Store, isUsual bool, _ error) {
	usual, err := b.Target()
	if named == nil && err != nil {
		return store, false, err
	}
	store = backup.Store{Target: *cmp.Or(named, &usual), Cache: b.cacheDir(), Progress: job.Progress}
	return store, store.Location == usual.Location, b.repo.m.checkBackupTarget(job, store.Target)
}

// latestIn returns the repo's latest snapshot, or "". It makes a store only where one was named: a scheduled run must
// fail if its disk is not mounted.
func (b *Backups) latestIn(ctx context.Context, job *Job, store backup.Store, isNamed bool) (string, error) {
	open := store.Snapshots
	if isNamed {
		open = store.OpenOrInit
	}
	job.Progress("open the store")
	snapshots, err := open(ctx)
	latest, _ := backup.Pick(snapshots, "", b.owns) // The first has none.
	return latest.ID, err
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
			Withheld: record.Withheld, ClosedFor: record.ClosedFor,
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
