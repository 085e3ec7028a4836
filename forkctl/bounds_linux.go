package forkctl

import (
	"context"
	"errors"
	"fmt"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
	"bulkhead/isolate"
)

// ForkLimits keep forks and scratch repos from starving grands.
type ForkLimits struct {
	// Count is how many may exist.
	Count int
	isolate.Limits
	// Overcommit lets forks run on a pool without quotas even when it could
	// not hold them all if they filled their images.
	Overcommit bool
}

// roomForAnother needs m.mu held.
func (m *Manager) roomForAnother(kind catalog.Kind) error {
	forks := 0
	for _, repos := range []map[string]*Repo{m.repos, m.returning} {
		for _, r := range repos {
			if !r.Record().Kind.IsGrand() && !r.gone.Load() {
				forks++
			}
		}
	}
	if !kind.IsGrand() && forks >= m.config.Forks.Count {
		return fmt.Errorf("%w (%d)", ErrTooManyForks, m.config.Forks.Count)
	}
	return nil
}

// bounded runs a step after which the repo can take more of the pool: a mount,
// or a snapshot, which makes all that it holds shared again.
//
// Where the pool has quotas the kernel stops forks short of the grands'
// reserve. Elsewhere a fork's only bound is its image's size, so that much is
// set aside for each one that is mounted.
func (r *Repo) bounded(ctx context.Context, step func() error) error {
	m, isGrand := r.m, r.Record().Kind.IsGrand()
	if m.pool.HasQuotas() {
		if err := m.pool.Account(r.guid, r.guid, !isGrand); err != nil {
			return err
		}
		return step()
	}
	if isGrand || m.config.Forks.Overcommit {
		return step()
	}
	m.promising.Lock()
	defer m.promising.Unlock()
	if err := m.pool.SetAside(ctx, m.promised(r)); err != nil {
		return err
	}
	return step()
}

// promised is the size of the forks that are mounted, and of one about to be.
func (m *Manager) promised(also *Repo) (bytes int64) {
	for _, r := range m.List() {
		record := r.Record()
		if record.Kind.IsGrand() {
			continue
		}
		if mounted, _ := m.pool.IsMounted(r.guid, r.inImage("")); mounted || r == also {
			bytes += record.Size
		}
	}
	return bytes
}

// Occupied returns the space that the repo and its checkpoints take in the pool.
func (r *Repo) Occupied() int64 { return r.m.pool.Occupied(r.guid) }

// Resize grows the repo, running or not, and the pool if need be.
func (r *Repo) Resize(ctx context.Context, job *Job, size int64) error {
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		before := r.Record().Size
		if size < before {
			return fmt.Errorf("%w: a repo can only grow", volume.ErrBadSize)
		}
		if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
			return err
		}
		if err := r.mount(ctx); err != nil {
			return err
		}
		// The record first: after a crash it overstates, and the same resize finishes the job.
		if err := r.update(func(record *catalog.Repo) { record.Size = size }); err != nil {
			return err
		}
		r.history.Lock()
		defer r.history.Unlock()
		err := r.bounded(ctx, func() error {
			return r.withKey(func(key []byte) error { return r.m.pool.Grow(ctx, r.guid, r.inImage(""), size, key) })
		})
		if err != nil {
			return errors.Join(err, r.update(func(record *catalog.Repo) { record.Size = before }))
		}
		return nil
	})
}
