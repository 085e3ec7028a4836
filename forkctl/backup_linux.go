package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

// ErrNotGrand means that a repo is expendable, and so has no backups.
var ErrNotGrand = fault.New(fault.Usage, "is not a grand, and only grands are backed up").
	Try("Take a checkpoint instead", "bulkhead", "repo", "checkpoint", "--name", fault.Repo)

// BackupOptions replace those of the repo's last good backup, if they are set.
type BackupOptions struct {
	Target *backup.Target
	Keep   string
	// Exclude adds to the granted paths that are left out, and Include takes from them.
	Exclude, Include []string
}

// Backup copies the repo as it is now to a store, while it goes on serving.
// After an error the store's older backups and the repo's options are as they were.
func (r *Repo) Backup(ctx context.Context, job *Job, options BackupOptions) (summary backup.Summary, retErr error) {
	if !r.Record().Kind.IsGrand() {
		return summary, fault.InRepo(r.name, ErrNotGrand)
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
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	if !r.beginBackup(cancel) {
		return summary, fault.InRepo(r.name, fmt.Errorf("%w with another backup", ErrBusy))
	}
	defer r.endBackup()
	defer func() {
		if retErr != nil && !errors.Is(retErr, ErrNoTarget) {
			_ = r.update(func(record *catalog.Repo) { record.Backup.Failed = time.Now().UTC() }) // The repo may be gone.
		}
	}()

	store, snapshots, err := r.openStore(ctx, job, options.Target)
	if err != nil {
		return summary, err
	}
	parent, _ := backup.Pick(snapshots, "", r.owns) // The first has none.
	source := backup.Source{Parent: parent.ID}
	if summary, err = r.save(ctx, job, store, &source, excluded); err != nil {
		return summary, err
	}
	if err := r.keepBackupTarget(store.Target); err != nil {
		return summary, err
	}
	err = r.update(func(record *catalog.Repo) {
		record.Backup = catalog.Backup{
			Time: source.Cloned, Snapshot: summary.Snapshot, Keep: keep, Verified: record.Backup.Verified, VerifyFailed: record.Backup.VerifyFailed,
			Grants: pathsOf(source.Grants), ExcludedGrants: excluded,
		}
	})
	if err != nil {
		return summary, err
	}
	if err := job.step("expire old backups", func() error { return store.Expire(ctx, r.name, r.guid, retention) }); err != nil {
		job.warnf("the backup is good, but old ones stay until the next: %v", err)
	}
	return summary, nil
}

func (r *Repo) owns(snapshot backup.Snapshot) bool { return snapshot.GUID() == r.guid }

// openStore makes a store only where one is named: a scheduled run must fail if its disk is not mounted.
func (r *Repo) openStore(ctx context.Context, job *Job, named *backup.Target) (store backup.Store, snapshots []backup.Snapshot, err error) {
	store = backup.Store{Cache: r.backupCache(), Progress: job.Progress}
	open := backup.Store.Snapshots
	if named != nil {
		store.Target, open = *named, backup.Store.OpenOrInit
	} else if store.Target, err = r.BackupTarget(); err != nil {
		return store, nil, err
	}
	if err := r.m.checkBackupTarget(job, store.Target); err != nil {
		return store, nil, err
	}
	job.Progress("open the store")
	snapshots, err = open(store, ctx)
	return store, snapshots, err
}

// save has the repo's turn only for the clone, so that image and secrets are of
// one moment. After a crash the clone is a stray.
func (r *Repo) save(ctx context.Context, job *Job, store backup.Store, source *backup.Source, excluded []string) (_ backup.Summary, retErr error) {
	image := r.guid + ".backup-" + randomID()
	source.Dir = r.m.viewDir(image)
	defer func() { retErr = errors.Join(retErr, r.m.removeCopy(context.WithoutCancel(ctx), image)) }()
	err := r.operate(ctx, job, func(ctx context.Context) error {
		job.Progress("checkpoint")
		secrets, err := r.Secrets()
		if err := cmp.Or(r.whole(), err, r.m.pool.EnsureHeadroom(ctx)); err != nil {
			return err
		}
		record := r.Record()
		source.Grants = grantsWithData(record.Grants, excluded)
		source.Cloned, source.Manifest = time.Now().UTC(), backup.Manifest{
			Name: r.name, GUID: r.guid, LineageID: record.LineageID, Size: record.Size, Encrypted: record.Encrypted,
			Project: record.Project, Grants: record.Grants, Egress: record.Egress.Limits, Resume: record.Resume, Secrets: secrets,
		}
		return r.cloneImage(ctx, r.guid, image)
	})
	if err == nil {
		err = r.withKey(func(key []byte) error { return r.m.pool.Mount(ctx, image, source.Dir, key) })
	}
	if err != nil {
		return backup.Summary{}, err
	}
	job.Progress("back up")
	return store.Save(ctx, *source)
}

// backupRun is the one backup under way.
type backupRun struct {
	cancel func()
	done   chan struct{}
}

func (r *Repo) beginBackup(cancel func()) bool {
	return r.backingUp.CompareAndSwap(nil, &backupRun{cancel, make(chan struct{})})
}

func (r *Repo) endBackup() { close(r.backingUp.Swap(nil).done) }

// stopBackup returns once no backup has a clone of the image mounted.
func (r *Repo) stopBackup() {
	if run := r.backingUp.Load(); run != nil {
		run.cancel()
		<-run.done
	}
}
