package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/ownership"
	"bulkhead/forkctl/retention"
)

func (m *Manager) trashedForks() []*Repo {
	return slices.DeleteFunc(m.Trash(), func(r *Repo) bool { return r.record.IsGrand() })
}

// trimTrash keeps forks in the trash from taking every network id, or the space that running forks need.
func (m *Manager) trimTrash() {
	for _, r := range ownership.Excess(m.trashedForks(), m.config.Forks.Count, func(r *Repo) uint32 { return r.Record().CreatedBy }) {
		r.logFailure("trim the trash", r.removeAutomatically("repo.evict", catalog.Deleting))
	}
	if slices.ContainsFunc(m.List(), func(r *Repo) bool { return !r.record.IsGrand() && r.Cell.Running() != nil }) {
		m.makeRoomForForks(m.closing)
	}
}

// makeRoomForForks purges forks from the trash while they fill the quota that all forks share.
func (m *Manager) makeRoomForForks(ctx context.Context) {
	m.purging.Lock()
	defer m.purging.Unlock()
	for m.trashedForkToPurge() != nil {
		err := m.pool.Settle(ctx) // Space that is on its way back may be enough.
		if r := m.trashedForkToPurge(); err == nil && r != nil {
			err = r.removeAutomatically("repo.evict", catalog.Deleting)
		}
		if err = errors.Join(err, m.pool.Settle(ctx), m.pool.EnsureHeadroom(ctx)); err != nil {
			slog.Warn("make room for forks", "error", err)
			return
		}
	}
}

// trashedForkToPurge returns nil if none has to go, or the pool cannot be measured.
func (m *Manager) trashedForkToPurge() *Repo {
	forks := m.trashedForks()
	if len(forks) == 0 {
		return nil
	}
	held, quota, err := m.pool.ForkRoom()
	if err != nil || !retention.ForksAreShort(held, quota) {
		return nil
	}
	for _, r := range m.List() {
		for _, ancestor := range r.ancestors() { // Its data would stay, in r.
			forks = slices.DeleteFunc(forks, func(fork *Repo) bool { return fork.record.GUID == ancestor.GUID })
		}
	}
	var sizes []int64
	for _, r := range forks {
		sizes = append(sizes, m.pool.Occupied(r.record.GUID))
	}
	if i, found := retention.TrashedForkToPurge(sizes, quota); found {
		return forks[i]
	}
	return nil
}
