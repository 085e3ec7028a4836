package forkctl

import (
	"context"
	"fmt"
	"os"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/lifecycle"
)

// Delete moves the repo to the trash, or destroys a fork that holds no work and could be made again.
// It runs no hook, and the repo's forks go on. Once it has begun it is not undone.
func (r *Repo) Delete(ctx context.Context, job *Job) (inTrash bool, _ error) {
	record, intent := r.Record(), catalog.Deleting
	mayBeOnlyCopy := record.Kind == catalog.Fork && r.m.byGUID(record.ParentGUID) == nil
	if record.Kind.IsGrand() || (record.HasWork() || mayBeOnlyCopy) && !record.Intent.EndsInRemoval() {
		intent = catalog.Trashing
	}
	return intent == catalog.Trashing, r.remove(ctx, job, intent)
}

// Purge destroys the repo with its checkpoints, keys and secrets.
func (r *Repo) Purge(ctx context.Context, job *Job) error {
	return r.remove(ctx, job, catalog.Deleting)
}

// remove takes the intent Trashing or Deleting.
func (r *Repo) remove(ctx context.Context, job *Job, intent catalog.Intent) error {
	unfinished := r.Record().Intent == catalog.Creating || r.Record().Intent == catalog.Forking
	r.interrupt("its deletion")
	err := r.operateEvenIfBusy(ctx, job, func(ctx context.Context) error {
		err := r.record.CheckUsable()
		if err == nil || intent == catalog.Deleting || r.Record().Intent == intent {
			err = r.record.SetIntent(intent)
		}
		if err == nil {
			_, err = r.reconcile(ctx, job, lifecycle.Desired)
		}
		return err
	})
	if unfinished && r.record.IsRetired() {
		return nil // Its creation was interrupted, and undid itself.
	}
	return err
}

// destroy removes whatever exists of the repo, its record last.
func (r *Repo) destroy(ctx context.Context) error {
	m, guid := r.m, r.record.GUID
	r.Docker.close()
	if m.pool.Holds(guid) { // A refused create or fork must not free the pool's reserved space.
		m.pool.DropBallastIfFull()
	}
	err := inOrder(
		func() error { return m.handDownMasks(guid) },
		r.Mirror.handDownClosure,
		r.Cell.Kill,
		func() error { return r.unmount(ctx) },
		func() error { return r.image.Remove(ctx) },
		func() error { r.Review.wait(); return r.Checkpoints.RemoveAll(ctx) },
		func() error { return m.vault.Remove(guid) },
		func() error { return m.secrets.Remove(guid) },
		func() error { return os.RemoveAll(r.Cell.EgressLogFile()) },
		r.Review.removeTranscripts,
		r.Backups.forget,
		func() error { return m.vault.RemoveMirrorSource(guid) },
		r.record.Remove,
	)
	if err != nil {
		return fmt.Errorf("remove %s: %w", r.Name(), err)
	}
	m.replace(r, nil)
	return nil
}

// handDownMasks is for a repo that is about to be destroyed, whose unprepared forks could no longer read its masks.
func (m *Manager) handDownMasks(guid string) error {
	for _, child := range m.ListAll() {
		if record := child.Record(); record.ParentGUID == guid && record.Unprepared && !record.Intent.EndsInRemoval() {
			if err := child.Preparer.InheritMasks(); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveToTrash frees the name. Image, checkpoints, keys and secrets stay where they are.
func (r *Repo) moveToTrash(ctx context.Context) error {
	r.Docker.close()
	r.m.pool.DropBallastIfFull()
	err := inOrder(func() error { return r.Cell.Stop(ctx) }, func() error { return r.unmount(ctx) })
	if err == nil {
		_, err = r.replaceWith(func(record *catalog.Repo) {
			record.Intent, record.Trashed, record.TrashedStamp = "", time.Now().UTC(), r.record.Now()
		})
	}
	return err
}

// Undelete brings a repo back from the trash, stopped, under its own name or
// another. A fork gets a new lease of ttl.
func (r *Repo) Undelete(ctx context.Context, job *Job, name string, ttl time.Duration) (restored *Repo, err error) {
	if name == "" {
		name = r.Name()
	} else if !namePart.MatchString(name) {
		return nil, fmt.Errorf("%q %w", name, errBadName)
	} else if parent := r.Record().Parent; parent != "" {
		name = parent + ":" + name // Policy follows the name.
	}
	err = r.operate(ctx, job, func(context.Context) error {
		release, err := r.m.reserve(name, r)
		if err != nil {
			return err
		}
		defer release()
		restored, err = r.replaceWith(func(record *catalog.Repo) {
			record.Name, record.Trashed, record.TrashedStamp = name, time.Time{}, 0
			if !record.Kind.IsGrand() {
				record.SetExpiry(expiryAfter(ttl), r.record.Now())
			} else if record.Desired == catalog.Up {
				record.Desired = catalog.Undeleted
			}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return restored, restored.operate(ctx, job, func(context.Context) error { return restored.Docker.open() })
}

// replaceWith replaces r with a new Repo, and retires r's record.
func (r *Repo) replaceWith(edit func(*catalog.Repo)) (next *Repo, _ error) {
	err := r.Checkpoints.Exclusively(func() error {
		record, err := r.record.Replace(edit)
		if err == nil {
			next = newRepo(r.m, record)
			r.m.replace(r, next)
		}
		return err
	})
	return next, err
}
