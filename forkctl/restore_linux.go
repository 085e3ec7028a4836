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
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

// ErrUnsound means that a backup was restored, and its application does not work.
var ErrUnsound = fault.New(fault.Failed, "does not come up").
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
		return nil, backup.Snapshot{}, fmt.Errorf("%q %w", name, ErrBadName)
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
		job.warnf("the store also has backups of an earlier repo named %s; `bulkhead repo backup list` shows them", options.Name)
	}
	record := found.record(name)
	record.Kind, record.Intent, record.Wish = catalog.Grand, catalog.Creating, catalog.WishDown
	record.Size, record.Egress.Limits = cmp.Or(options.Size, record.Size), found.manifest.Egress
	if record.Grants, err = m.placeGrants(found.manifest, options.Places); err != nil {
		return nil, backup.Snapshot{}, err
	}
	if record.Encrypted = record.Encrypted && !options.Unencrypted; record.Encrypted {
		if err := volume.CanEncrypt(); err != nil {
			return nil, backup.Snapshot{}, err
		}
	}
	repo, err := m.bringForth(ctx, job, record, func(ctx context.Context, r *Repo) error {
		if err := r.fill(ctx, job, found); err != nil {
			return err
		}
		if err := job.step("flush to disk", r.flush); err != nil {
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

// VerifyBackup restores one into a fork that has no egress and that nobody can
// enter, waits for its containers, and removes it. It returns how many there were.
func (r *Repo) VerifyBackup(ctx context.Context, job *Job, id string) (_ backup.Snapshot, containers int, retErr error) {
	target, err := r.BackupTarget()
	if err != nil {
		return backup.Snapshot{}, 0, err
	}
	defer func() {
		if mistyped := id != "" && errors.Is(retErr, backup.ErrNoSnapshot); retErr != nil && ctx.Err() == nil && !mistyped {
			_ = r.update(func(record *catalog.Repo) { record.Backup.VerifyFailed = time.Now().UTC() }) // The repo may be gone.
		}
	}()
	found, err := r.m.findBackup(ctx, job, target, id, r.owns)
	if err != nil {
		return backup.Snapshot{}, 0, err
	}
	record := found.record(r.name + ":verify-" + randomID())
	record.Kind, record.Intent, record.Unprepared = catalog.Fork, catalog.Forking, true
	record.Parent, record.ParentGUID = r.name, r.guid
	if len(found.manifest.SavedGrants) > 0 { // Their copies go into the image.
		size, err := found.store.Size(ctx, found.Snapshot)
		if err != nil {
			return found.Snapshot, 0, err
		}
		record.Size += (size + size/4) &^ (1<<20 - 1)
	}
	var fork *Repo
	_, err = r.m.bringForth(ctx, job, record, func(ctx context.Context, made *Repo) (err error) {
		fork = made
		if err := fork.fill(ctx, job, found); err != nil {
			return err
		}
		if err := found.standInForGrants(ctx, job, fork, r.Record().Grants); err != nil {
			return err
		}
		if err := r.m.secrets.Fork(secretsfs.Origin{ID: r.guid, At: fork.guid}, fork.guid); err != nil {
			return err
		}
		if containers, err = fork.rehearse(ctx, job); err != nil && ctx.Err() == nil {
			return fmt.Errorf("backup %s %w: %s", found.ID, ErrUnsound, err.Error())
		}
		return cmp.Or(err, errVisited)
	})
	if !errors.Is(err, errVisited) || !fork.gone.Load() {
		return found.Snapshot, 0, err
	}
	return found.Snapshot, containers, r.update(func(record *catalog.Repo) {
		record.Backup.Verified, record.Backup.VerifyFailed = time.Now().UTC(), time.Time{}
	})
}

// rehearse starts a fork as start does, but takes no problem for a mere warning.
func (r *Repo) rehearse(ctx context.Context, job *Job) (containers int, _ error) {
	l, err := r.boot(ctx, job)
	if err != nil {
		return 0, err
	}
	ran := slices.Clone(r.Record().Resume)
	for i := range ran {
		ran[i].Unhealthy = false // Or a backup of a broken application would pass.
	}
	first := bringUp{repo: r, job: job, live: l, ran: ran}
	problems, err := first.run(ctx)
	if err := errors.Join(append(problems, err)...); err != nil {
		return 0, err
	}
	if err := job.step("wait for health checks", func() error { return l.stack.AwaitVerdicts(ctx, first.began) }); err != nil {
		return 0, err
	}
	running, err := l.stack.List(ctx, false)
	return len(running), err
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
	if found.all, err = m.Backups(ctx, job, target); err != nil {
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
func (r *Repo) fill(ctx context.Context, job *Job, from foundBackup) error {
	if err := job.step("make the image", func() error { return r.makeImage(ctx) }); err != nil {
		return err
	}
	job.Progress("restore")
	from.store.Cache = r.backupCache()
	devices, err := from.store.Restore(ctx, from.Snapshot, r.inImage(""), from.manifest)
	if err := cmp.Or(err, os.RemoveAll(from.store.Cache), r.checkLayout()); err != nil {
		return err
	}
	if devices > 0 {
		job.warnf("device nodes are not restored, and the backup has %d", devices)
	}
	return r.m.secrets.Update(r.guid, func(state *secretsfs.State) error {
		*state = from.manifest.Secrets
		return nil
	})
}
