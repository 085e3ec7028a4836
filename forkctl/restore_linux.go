package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

// errUnsound means that a backup was restored, and its application does not work.
var errUnsound = fault.New(fault.Failed, "does not come up").
	Try("It ran as a fork does, without production's secrets or egress. To look into it, use `bulkhead repo restore --as`")

// RestoreOptions say which backup becomes which repo.
type RestoreOptions struct {
	Target backup.Target
	// Name is the one that the repo had, and As its new one, if that differs.
	Name, As string
	// Snapshot is the newest if it is empty, and Size the old one if it is 0.
	Snapshot    string
	Size        int64
	Unencrypted bool
	// Places say where on the host the files of granted paths go. The others are not restored.
	Places map[string]string
}

// Restore makes a stopped grand of a backup. After an error, nothing of it remains.
func (m *Manager) Restore(ctx context.Context, job *Job, options RestoreOptions) (*Repo, backup.Snapshot, error) {
	name := cmp.Or(options.As, options.Name)
	if !namePart.MatchString(name) {
		return nil, backup.Snapshot{}, fmt.Errorf("%q %w", name, errBadName)
	}
	if _, err := m.Find(name); err == nil {
		return nil, backup.Snapshot{}, fault.InRepo(name, ErrExists)
	}
	named := func(snapshot backup.Snapshot) bool { return snapshot.Name() == options.Name }
	found, err := m.findBackup(ctx, job, options.Target, options.Snapshot, named)
	if err != nil {
		return nil, backup.Snapshot{}, err
	}
	if options.Snapshot == "" && slices.ContainsFunc(found.all, func(s backup.Snapshot) bool { return named(s) && s.GUID() != found.GUID() }) {
		job.Warnf("the store also has backups of an earlier repo named %s; `bulkhead repo backup list` shows them", options.Name)
	}
	record := found.record(name)
	record.Kind, record.Intent, record.Desired = catalog.Grand, catalog.Creating, catalog.Down
	record.Size, record.Egress.Limits, record.ClosedFor = cmp.Or(options.Size, record.Size), found.manifest.Egress, found.manifest.ClosedFor
	if record.Grants, err = m.placeGrants(found.manifest, options.Places); err != nil {
		return nil, backup.Snapshot{}, err
	}
	// A container that binds a path which is no longer granted must not start on an empty folder.
	record.Withheld = slices.DeleteFunc(slices.Concat(found.manifest.Withheld, pathsOf(found.manifest.Grants)), func(path string) bool {
		return slices.ContainsFunc(record.Grants, func(grant isolate.Grant) bool { return pathutil.Within(path, grant.Path) })
	})
	if record.Encrypted = record.Encrypted && !options.Unencrypted; record.Encrypted {
		if err := volume.CanEncrypt(); err != nil {
			return nil, backup.Snapshot{}, err
		}
	}
	repo, err := m.createRepo(ctx, job, record, func(ctx context.Context, r *Repo) error {
		if err := found.fill(ctx, job, r); err != nil {
			return err
		}
		if err := job.Step("flush to disk", r.image.Flush); err != nil {
			return err
		}
		return found.restoreGrants(ctx, job, record.Grants)
	})
	if err != nil {
		return nil, backup.Snapshot{}, err
	}
	found.warnOfGrants(job, name, options.Places)
	return repo, found.Snapshot, nil
}

// Verify restores one into a fork that has no egress and that nobody can
// enter, waits for its containers, and removes it. It returns how many there were.
func (b *Backups) Verify(ctx context.Context, job *Job, id string) (_ backup.Snapshot, containers int, retErr error) {
	r := b.repo
	target, err := b.Target()
	if err != nil {
		return backup.Snapshot{}, 0, err
	}
	defer func() {
		if mistyped := id != "" && errors.Is(retErr, backup.ErrNoSnapshot); retErr != nil && ctx.Err() == nil && !mistyped {
			_ = r.record.Update(func(record *catalog.Repo) { record.Backup.VerifyFailed = time.Now().UTC() }) // The repo may be gone.
		}
	}()
	found, err := r.m.findBackup(ctx, job, target, id, b.owns)
	if err != nil {
		return backup.Snapshot{}, 0, err
	}
	record := found.record(r.Name() + ":verify-" + checkpoint.RandomID())
	record.Kind, record.Intent, record.Unprepared = catalog.Fork, catalog.Forking, true
	record.Parent, record.ParentGUID = r.Name(), r.record.GUID
	if len(found.manifest.SavedGrants) > 0 { // Their copies go into the image.
		size, err := found.store.Size(ctx, found.Snapshot)
		if err != nil {
			return found.Snapshot, 0, err
		}
		record.Size += (size + size/4) &^ (1<<20 - 1)
	}
	err = r.m.withNewRepo(ctx, job, record, func(ctx context.Context, fork *Repo) error {
		err := inOrder(
			func() error { return found.fill(ctx, job, fork) },
			func() error { return found.standInForGrants(ctx, job, fork, r.Record().Grants) },
			func() error {
				return r.m.secrets.Fork(secretsfs.Origin{ID: r.record.GUID, At: fork.record.GUID}, fork.record.GUID)
			},
		)
		if err != nil {
			return err
		}
		cell, err := fork.reconcile(ctx, job, lifecycle.Dockerd)
		if err == nil {
			containers, err = fork.Preparer.Verify(ctx, job, cell)
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("backup %s %w: %s", found.ID, errUnsound, err.Error())
		}
		return err
	})
	if err != nil {
		return found.Snapshot, 0, err
	}
	return found.Snapshot, containers, r.record.Update(func(record *catalog.Repo) {
		record.Backup.Verified, record.Backup.VerifyFailed = time.Now().UTC(), time.Time{}
	})
}

// foundBackup is one of all the snapshots in a store.
type foundBackup struct {
	backup.Snapshot
	all      []backup.Snapshot
	store    backup.Store
	manifest backup.Manifest
}

func (m *Manager) findBackup(ctx context.Context, job *Job, target backup.Target, id string, match func(backup.Snapshot) bool) (found foundBackup, err error) {
	job.Progress("open the store")
	if found.all, err = m.ListBackups(ctx, job, target); err != nil {
		return found, err
	}
	if found.Snapshot, err = backup.Pick(found.all, id, match); err != nil {
		return found, err
	}
	found.store = backup.Store{Target: target, Progress: job.Progress}
	found.manifest, err = found.store.Manifest(ctx, found.Snapshot)
	return found, err
}

func (b foundBackup) record(name string) catalog.Repo {
	m := b.manifest
	return catalog.Repo{Name: name, LineageID: m.LineageID, Size: m.Size, Encrypted: m.Encrypted, Project: m.Project, Resume: m.Resume}
}

// fill gives a new repo the files and secrets of a backup. Its cache starts
// empty, so that all of it is shown to be in the store.
func (b foundBackup) fill(ctx context.Context, job *Job, r *Repo) error {
	if err := job.Step("make the image", func() error { return r.image.Create(ctx) }); err != nil {
		return err
	}
	job.Progress("restore")
	b.store.Cache = r.Backups.cacheDir()
	devices, err := b.store.Restore(ctx, b.Snapshot, r.image.Path(""), b.manifest)
	if err := cmp.Or(err, os.RemoveAll(b.store.Cache), r.image.CheckLayout()); err != nil {
		return err
	}
	if devices > 0 {
		job.Warnf("device nodes are not restored, and the backup has %d", devices)
	}
	return r.m.secrets.Update(r.record.GUID, func(state *secretsfs.State) error {
		*state = b.manifest.Secrets
		return nil
	})
}
