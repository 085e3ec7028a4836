package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"bulkhead/forkctl/catalog"
)

// Delete moves a grand to the trash, and destroys any other repo. It runs no
// hook, and the repo's forks go on. Once it has begun it is not undone: a
// failed one can be repeated, and the next Open does.
func (r *Repo) Delete(ctx context.Context, job *Job) error {
	record, remove := r.Record(), r.Purge
	if record.Kind.IsGrand() {
		remove = r.discard
	}
	err := remove(ctx, job)
	if unfinished := record.Intent == catalog.Creating || record.Intent == catalog.Forking; unfinished && r.gone.Load() {
		return nil // Its making was interrupted, and undid itself.
	}
	return err
}

// Purge destroys the repo with its checkpoints, keys and secrets.
func (r *Repo) Purge(ctx context.Context, job *Job) error {
	r.interrupt("its deletion")
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.intend(catalog.Deleting); err != nil {
			return err
		}
		return job.step("delete", func() error { return r.destroy(context.WithoutCancel(ctx)) })
	})
}

// destroy removes whatever exists of the repo, its record last.
func (r *Repo) destroy(ctx context.Context) error {
	r.closeSocket()
	if r.m.pool.Holds(r.guid) { // A refused create or fork must not spend the ballast.
		r.m.pool.DropBallastIfFull()
	}
	for _, step := range []func() error{
		r.handDownMasks,
		r.kill,
		func() error { return r.unmount(ctx) },
		func() error { return r.removeImage(ctx) },
		func() error { return r.removeCheckpoints(ctx) },
		func() error { return r.m.vault.Remove(r.guid) },
		func() error { return r.m.secrets.Remove(r.guid) },
		r.removeEgressLog,
		r.removeTranscript,
		r.forgetBackups,
		r.unlist,
	} {
		if err := step(); err != nil {
			return fmt.Errorf("remove %s: %w", r.name, err)
		}
	}
	return nil
}

func (r *Repo) unlist() error {
	r.saving.Lock()
	defer r.saving.Unlock()
	if err := r.m.catalog.Delete(r.guid); err != nil {
		return err
	}
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	r.retire()
	return nil
}

func (r *Repo) removeImage(ctx context.Context) error {
	r.image.Lock()
	defer r.image.Unlock()
	if err := os.Remove(r.inImage("")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return r.m.pool.Remove(ctx, r.guid)
}
