package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/progress"
)

const houseInterval = 2 * time.Second

// startHousekeeping starts the work that nobody asks for. Each part has its own goroutine, so that a slow one holds up no other.
func (m *Manager) startHousekeeping() {
	m.setShortage(nil)
	go m.every(houseInterval, m.tidyAll)
	go m.every(houseInterval, m.trimTrash)
	go m.every(time.Minute, m.sweep)
	go m.every(reclaimInterval, (&reclaimer{m: m}).run)
	go m.growPool()
	go m.shrinkPool()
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

func (m *Manager) tidyAll() {
	for _, r := range m.ListAll() {
		if !r.tidying.Swap(true) {
			go func() {
				defer r.tidying.Store(false)
				if r.logFailure("housekeeping", r.tidy(m.closing)) {
					time.Sleep(time.Minute)
				}
			}()
		}
	}
}

// tidy does what time asks for: expiry, scheduled checkpoints, retention and the background scan.
func (r *Repo) tidy(ctx context.Context) (err error) {
	r.record.Mend()
	record := r.Record()
	serving := record.Kind.IsGrand() && r.Cell.IfOpen() != nil
	if serving && record.Intent == "" {
		r.Preparer.ScanInBackground(ctx)
	}
	deadline, hasDeadline := record.Deadline()
	due := hasDeadline && r.record.Now() >= deadline
	inUse := r.inUse() // Asked at each round, which is how the end of a connection is noticed.
	switch every := r.m.config.CheckpointEvery; {
	case record.Intent.IsExclusive(), !record.Trashed.IsZero() && !due:
		return nil
	case !record.Trashed.IsZero():
		return r.removeAutomatically("repo.purge", catalog.Deleting)
	case due && !inUse:
		return r.removeAutomatically("repo.expire", catalog.Trashing)
	case record.Kind == catalog.Mirror:
		err = r.Mirror.refreshIfDue(ctx)
	case serving && every > 0 && time.Since(record.Created).Abs() > every:
		if err = r.Checkpoints.TakeRoutine(ctx, every, "scheduled"); errors.Is(err, catalog.ErrBusy) {
			return nil
		}
	}
	r.logFailure("prune checkpoints", r.Checkpoints.Prune(ctx)) // That may make the room for one that failed.
	return err
}

// removeAutomatically trashes or destroys the repo, once that is in the audit log.
func (r *Repo) removeAutomatically(operation string, intent catalog.Intent) error {
	if err := r.m.config.Gatekeeper.Audit(operation, r.Name(), ""); err != nil {
		return err
	}
	return r.remove(r.m.closing, progress.Unattended(r.Name()), intent)
}

func (m *Manager) sweep() {
	var owners []string
	for _, r := range m.ListAll() {
		owners = append(owners, r.record.GUID)
	}
	m.pool.SweepGroups(owners)
	m.catalog.SaveClock()
}

// growPool grows the pool ahead of need, and brings back the repos that it failed.
func (m *Manager) growPool() {
	var failing bool
	m.every(time.Second, func() {
		err := errors.Join(m.pool.EnsureHeadroom(m.closing), m.pool.KeepBallast())
		if err != nil && !failing && m.closing.Err() == nil {
			slog.Error("grow the pool", "error", err)
		}
		failing = err != nil
		if m.pool.HasRecovered() {
			for _, r := range m.List() {
				go r.recoverFromFullPool()
			}
		}
	})
}

// shrinkPool shrinks the pool while much of it is free, and then rests, since that moves data.
func (m *Manager) shrinkPool() {
	const rest = 10 * time.Minute
	var resting time.Time
	m.every(houseInterval, func() {
		if time.Now().Before(resting) {
			return
		}
		if m.pool.HasRemoved() {
			_ = m.pool.Settle(m.closing) // Otherwise the space shows at the next commit.
		}
		for surplus := m.pool.Surplus(); surplus > 0 && m.closing.Err() == nil; {
			resting = time.Now().Add(rest)
			returned, err := m.pool.Shrink(surplus)
			if err != nil {
				slog.Warn("give space back to the host", "error", err)
				return
			}
			surplus = min(surplus-returned, m.pool.Surplus())
		}
	})
}

func (r *Repo) recoverFromFullPool() {
	job := progress.Unattended(r.Name())
	if !r.record.IsGrand() || !r.image.HasFailed() {
		return
	}
	r.logFailure("mount again after a full pool", r.operate(r.m.closing, job, func(ctx context.Context) error {
		if err := r.m.config.Gatekeeper.Audit("repo.remount", r.Name(), ""); err != nil {
			return err
		}
		return r.dropFailedMount(ctx, job)
	}))
}
