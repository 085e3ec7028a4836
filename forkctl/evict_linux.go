package forkctl

import (
	"cmp"
	"log/slog"
	"slices"
	"time"
)

const (
	// worthEvicting is how much of a grand's past its snapshots must hold for its forks to be blamed.
	worthEvicting = 64 << 20
	// freeingTime lets btrfs clear a deleted subvolume before the next is chosen.
	freeingTime = 10 * time.Second
)

// makeRoom destroys forks that production cannot afford. No quota stops an
// idle fork from holding on to all that its parent overwrites, nor expired ones
// from taking every network id.
func (m *Manager) makeRoom() {
	forks := slices.DeleteFunc(m.ListAll(), func(r *Repo) bool { return r.Record().Kind.IsGrand() })
	inTrash := func(r *Repo) bool { return !r.Record().Trashed.IsZero() }
	trashed := slices.DeleteFunc(slices.Clone(forks), func(r *Repo) bool { return !inTrash(r) })
	slices.SortFunc(trashed, func(a, b *Repo) int { return a.Record().Trashed.Compare(b.Record().Trashed) })
	for _, r := range trashed[:max(0, len(trashed)-m.config.Forks.Count)] {
		m.evict(r)
	}
	if !m.pool.ReserveIsFailing(m.closing) {
		return
	}

	burdened := map[int]bool{}
	for _, r := range m.List() {
		if record := r.Record(); record.Kind.IsGrand() && m.pool.Pinned(r.guid) >= worthEvicting {
			burdened[record.LineageID] = true
		}
	}
	forks = slices.DeleteFunc(forks, func(r *Repo) bool { return r.gone.Load() || !burdened[r.Record().LineageID] })
	if len(forks) == 0 {
		return
	}
	rank := map[bool]int{true: 0, false: 1}
	m.evict(slices.MinFunc(forks, func(a, b *Repo) int {
		return cmp.Or(rank[inTrash(a)]-rank[inTrash(b)], a.Record().Created.Compare(b.Record().Created))
	}))
	select {
	case <-time.After(freeingTime):
	case <-m.closing.Done():
	}
}

func (m *Manager) evict(r *Repo) {
	err := r.automatically("repo.evict", func() error { return r.Purge(m.closing, unattended(r.name)) })
	slog.Warn("evicted a fork to make room", "repo", r.name, "error", err)
}
