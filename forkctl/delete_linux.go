package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"bulkhead/forkctl/catalog"
)

// Delete destroys the repo without running its hooks. Its forks go on. Once it
// has begun it is not undone: a failed one can be repeated, and the next Open does.
func (r *Repo) Delete(ctx context.Context, job *Job) error {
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
	for _, step := range []func() error{
		r.kill,
		func() error { return r.unmount(ctx) },
		func() error { return r.removeImage(ctx) },
		func() error { return r.m.vault.Remove(r.guid) },
		func() error { return r.m.catalog.Delete(r.guid) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("remove %s: %w", r.name, err)
		}
	}
	r.gone = true
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	delete(r.m.repos, r.name)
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
