package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"bulkhead/forkctl/catalog"
)

const houseInterval = 2 * time.Second

func expiryAfter(ttl time.Duration) time.Time {
	if ttl <= 0 {
		return time.Time{}
	}
	return time.Now().UTC().Add(ttl)
}

// Renew makes a fork last ttl from now; 0 is for ever.
func (r *Repo) Renew(ttl time.Duration) error {
	return r.update(func(record *catalog.Repo) { record.SetExpiry(expiryAfter(ttl), r.m.catalog.Now()) })
}

// Deadline returns when the repo will expire or be purged, if the daemon runs until then. The zero time is never.
func (r *Repo) Deadline() time.Time {
	record := r.Record()
	deadline, has := record.Deadline()
	if !has {
		return time.Time{}
	}
	planned := record.Expires
	if !record.Trashed.IsZero() {
		planned = record.Trashed.Add(catalog.TrashPeriod)
	}
	left := deadline.Sub(r.m.catalog.Now())
	if (time.Until(planned) - left).Abs() < 5*time.Minute { // The answer stays the same across a restart.
		return planned
	}
	return time.Now().UTC().Add(left).Round(time.Minute)
}

// every calls work at an interval, until the Manager closes.
func (m *Manager) every(interval time.Duration, work func()) {
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-m.closing.Done():
			return
		case <-ticks.C:
			work()
		}
	}
}

// keepHouse does what time asks for. Each repo has its own goroutine, so that one
// that is slow or busy holds up no other.
func (m *Manager) keepHouse() {
	m.every(houseInterval, func() {
		for _, r := range m.ListAll() {
			if r.tidying.Swap(true) {
				continue
			}
			go func() {
				defer r.tidying.Store(false)
				if err := r.tidy(m.closing); err != nil && m.closing.Err() == nil && !errors.Is(err, ErrNotFound) {
					slog.Error("housekeeping", "repo", r.name, "error", err)
					time.Sleep(time.Minute)
				}
			}()
		}
	})
}

// keepRoom is apart from keepHouse, since an eviction waits for its fork.
func (m *Manager) keepRoom() {
	const sweepEvery = 30
	ticked := 0
	m.every(houseInterval, func() {
		m.trimTrash()
		if ticked++; ticked%sweepEvery == 0 {
			m.sweepQuotaGroups(m.ListAll())
			m.catalog.SaveClock()
		}
	})
}

func (r *Repo) tidy(ctx context.Context) error {
	r.mendRecord()
	r.refreshScan()
	record, job := r.Record(), unattended(r.name)
	deadline, hasDeadline := record.Deadline()
	due := hasDeadline && r.m.catalog.Now() >= deadline
	inUse := r.inUse() // Asked at each round, which is how the end of a connection is noticed.
	switch every := r.m.config.CheckpointEvery; {
	case record.Intent == catalog.Creating || record.Intent == catalog.Forking:
		return nil
	case !record.Trashed.IsZero():
		if !due {
			return nil
		}
		return r.automatically("repo.purge", func() error { return r.Purge(ctx, job) })
	case due && !inUse:
		return r.automatically("repo.expire", func() error { return r.discard(ctx, job) })
	case record.Kind.IsGrand() && every > 0 && r.running() != nil && time.Since(record.Created).Abs() > every && !r.hasCheckpointWithin(every):
		if err := r.checkpointOnSchedule(ctx); err != nil {
			r.thin(ctx) // That may make the room for the next.
			return err
		}
	}
	r.thin(ctx)
	return nil
}

func (r *Repo) checkpointOnSchedule(ctx context.Context) error {
	r.history.Lock()
	defer r.history.Unlock()
	if r.whole() != nil {
		return nil
	}
	_, err := r.snapshot(ctx, catalog.Routine, "scheduled")
	return err
}

// automatically makes a change that nobody called for, once it is on record.
func (r *Repo) automatically(operation string, change func() error) error {
	if err := r.m.config.Record(operation, r.name, ""); err != nil {
		return err
	}
	return change()
}

func (m *Manager) sweepQuotaGroups(repos []*Repo) {
	owners := make([]string, len(repos))
	for i, r := range repos {
		owners[i] = r.guid
	}
	m.pool.SweepGroups(owners)
}
