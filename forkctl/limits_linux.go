package forkctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
)

func expiryAfter(ttl time.Duration) time.Time {
	if ttl <= 0 {
		return time.Time{}
	}
	return time.Now().UTC().Add(ttl)
}

// Renew makes a fork last ttl from now; 0 is for ever.
func (r *Repo) Renew(ttl time.Duration) error {
	if r.record.IsGrand() {
		return fault.Errorf(fault.Usage, "%s is a grand, which never expires", r.Name()).Try("Name a fork")
	}
	return r.record.Update(func(record *catalog.Repo) { record.SetExpiry(expiryAfter(ttl), r.record.Now()) })
}

// Resize grows the repo, running or not, and the pool if need be.
func (r *Repo) Resize(ctx context.Context, job *Job, size int64) error {
	return r.operate(ctx, job, func(ctx context.Context) error {
		before := r.Record().Size
		if size < before {
			return fmt.Errorf("%w: a repo can only grow", volume.ErrBadSize)
		}
		if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
			return err
		}
		if err := r.image.Mount(ctx); err != nil {
			return err
		}
		// The record first: after a crash it overstates, and the same resize finishes the job.
		if err := r.record.Update(func(record *catalog.Repo) { record.Size = size }); err != nil {
			return err
		}
		err := r.Checkpoints.Exclusively(func() error { return r.image.Grow(ctx, size) })
		if err != nil {
			return errors.Join(err, r.record.Update(func(record *catalog.Repo) { record.Size = before }))
		}
		return nil
	})
}
