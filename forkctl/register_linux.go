package forkctl

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
)

// bringForth registers a new repo and runs build on it. If that fails, or the
// process dies first, the repo is destroyed.
func (m *Manager) bringForth(ctx context.Context, job *Job, record catalog.Repo, build func(context.Context, *Repo) error) (_ *Repo, retErr error) {
	record.GUID, record.Created, record.CreatedBy = uuid.NewString(), time.Now().UTC(), job.Caller.UID
	record.SetExpiry(record.Expires, m.catalog.Now())
	r, err := m.register(record)
	if err != nil {
		return nil, err
	}
	defer func() { <-r.turn }()
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	defer func() {
		if retErr != nil {
			job.Progress("undo")
			retErr = errors.Join(retErr, r.destroy(context.WithoutCancel(ctx)))
		}
	}()
	for _, step := range []func() error{
		func() error { return m.pool.EnsureHeadroom(ctx) },
		func() error { return r.intend(record.Intent) },
		func() error { return build(ctx, r) },
		func() error { return context.Cause(ctx) },
		r.openSocket,
		func() error { return r.intend("") },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// register takes the name and a network id, and the new repo's first turn.
func (m *Manager) register(record catalog.Repo) (*Repo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing.Err() != nil {
		return nil, ErrShuttingDown
	}
	if err := m.admits(record.Name, record.Kind); err != nil {
		return nil, err
	}
	used := map[int]bool{}
	for _, other := range m.everyRepo() {
		used[other.Record().NetworkID] = true
	}
	for record.NetworkID = 1; used[record.NetworkID]; record.NetworkID++ {
		if record.NetworkID == isolate.MaxSlot {
			return nil, ErrTooManyRepos
		}
	}
	if record.LineageID == 0 {
		record.LineageID = record.NetworkID
	}
	r := newRepo(m, record)
	r.turn <- struct{}{}
	m.repos[record.Name] = r
	return r, nil
}

// admits says whether there is a place for one more repo. It needs m.mu held.
func (m *Manager) admits(name string, kind catalog.Kind) error {
	if m.repos[name] != nil || m.returning[name] != nil {
		return fault.InRepo(name, ErrExists)
	}
	return m.roomForAnother(kind)
}
