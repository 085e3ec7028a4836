package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/progress"
	"bulkhead/internal/durable"
)

// recoverAll recovers the repos side by side, so that a slow or broken one keeps no other
// from being served. It waits a while for them to be consistent, for the sake of the first caller.
func (m *Manager) recoverAll(strays map[string][]string) {
	const patience = 10 * time.Second
	if err := durable.RemoveDrafts(m.cells.EgressDir, ""); err != nil {
		slog.Error("recover", "error", err)
	}
	repos := m.ListAll()
	consistent := make(chan struct{}, len(repos))
	for _, r := range repos {
		r.opLock <- struct{}{} // Taken now, so that no caller's operation comes first.
		ctx, cancel := r.untilInterrupted(context.Background())
		go func() {
			defer func() { <-r.opLock }()
			defer cancel()
			job := progress.Unattended(r.Name())
			err := r.takeOver(ctx, job, strays[r.record.GUID])
			if consistent <- struct{}{}; err == nil {
				_, err = r.reconcile(ctx, job, lifecycle.Desired)
			}
			r.logFailure("recover", err)
			r.retryIfUnsettled()
		}()
	}
	deadline := time.After(patience)
	for range repos {
		select {
		case <-consistent:
		case <-deadline:
			return
		}
	}
}

// takeOver adopts what the last daemon left of a repo, and removes the copies that a crash left unrecorded.
func (r *Repo) takeOver(ctx context.Context, job *Job, strays []string) (err error) {
	if record := r.Record(); record.Trashed.IsZero() && !record.Intent.EndsInRemoval() {
		err = errors.Join(r.Docker.open(), r.image.SettleBarriers(), r.Cell.Adopt())
	}
	if r.Cell.Running() != nil { // When it was last used is not known, and an upgrade must not make it expire.
		r.activity.Begin()()
	}
	r.logFailure("freeze", r.Cell.ApplyFreeze()) // The last daemon may have died in the middle of that.
	if err == nil {
		_, err = r.reconcile(ctx, job, lifecycle.Consistent)
	}
	for _, id := range strays {
		r.logFailure("remove a stray snapshot", r.m.images.RemoveCopy(context.WithoutCancel(ctx), id))
	}
	return err
}
