package forkctl

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/isolate"
)

const (
	firstRestartDelay = time.Second
	lastRestartDelay  = time.Minute
)

// recover brings the repo from wherever the last daemon left it to a state
// that an operation could have ended in. Whatever is slow goes on afterwards.
func (r *Repo) recover(ctx context.Context) error {
	record := r.Record()
	switch record.Intent {
	case catalog.Creating, catalog.Forking, catalog.Deleting:
		slog.Info("removing a repo that was left "+string(record.Intent), "repo", r.name)
		return r.destroy(ctx)
	case catalog.Resetting:
		if err := r.rewind(ctx); err != nil {
			return err
		}
		record = r.Record()
	}
	if err := r.removeStrayImages(ctx); err != nil || !record.Trashed.IsZero() {
		return err
	}
	if err := r.openSocket(); err != nil {
		return err
	}
	cell, err := isolate.AdoptCell(r.cellSpec())
	switch {
	case errors.Is(err, isolate.ErrNoCell), err == nil && record.Unprepared:
		err = r.kill()
	case err == nil:
		var l *live
		if l, err = r.attend(cell); err == nil {
			r.catchUpSecrets()
			l.open()
		}
	}
	if err != nil {
		return err
	}
	r.turn <- struct{}{} // Taken now, so that no caller's operation comes first.
	ctx, cancel := r.untilInterrupted(context.WithoutCancel(ctx))
	go func() {
		defer cancel()
		err := r.destroyIfUnfit(ctx, r.finishInterrupted(ctx, record))
		<-r.turn
		if err != nil && r.m.closing.Err() == nil {
			slog.Error("recover", "repo", r.name, "error", err)
			r.revive()
		}
	}()
	return nil
}

func (r *Repo) finishInterrupted(ctx context.Context, record catalog.Repo) (err error) {
	job := unattended(r.name)
	if record.Intent == catalog.Applying { // After a failure, the next start tries again.
		if err := cmp.Or(r.mount(ctx), r.resumeApply()); err != nil {
			job.Warn(err.Error())
		}
	}
	switch {
	case record.Intent == catalog.Trashing:
		return r.moveToTrash(context.WithoutCancel(ctx))
	case record.Intent == catalog.Stopping:
		err = r.stop(context.WithoutCancel(ctx))
	case record.Intent == catalog.Starting:
		if err = r.up(ctx, job); r.m.closing.Err() != nil {
			return err
		}
	case r.running() != nil || r.mustRun():
		_, err = r.start(ctx, job)
	}
	if record.Intent != "" {
		err = errors.Join(err, r.intend(""))
	}
	return err
}

// mustRun holds for production that nobody took down. Forks wait to be used.
func (r *Repo) mustRun() bool {
	record := r.Record()
	return record.Kind.IsGrand() && record.Wish == catalog.WishUp
}

// supervise notices a cell that ends by itself.
func (r *Repo) supervise(l *live) {
	began := time.Now()
	select {
	case <-l.ctx.Done():
		return
	case <-l.cell.Done():
	}
	if l.ctx.Err() != nil {
		return
	}
	l.cancel()
	slog.Error("the cell ended", "repo", r.name)
	if time.Since(began) > lastRestartDelay {
		r.crashes.Store(0)
	}
	r.revive()
}

// revive clears a dead cell, and starts a grand's again until that works. It
// waits longer after each failure.
func (r *Repo) revive() {
	if r.reviving.Swap(true) {
		return
	}
	defer r.reviving.Store(false)
	job := unattended(r.name)
	for {
		delay := min(firstRestartDelay<<min(r.crashes.Add(1)-1, 10), lastRestartDelay)
		select {
		case <-time.After(delay):
		case <-r.m.closing.Done():
			return
		}
		err := r.operate(r.m.closing, job, func(ctx context.Context) (err error) {
			if r.whole() == nil && r.mustRun() {
				_, err = r.start(ctx, job)
			} else if r.running() == nil {
				err = r.kill()
			}
			return err
		})
		if errors.Is(err, ErrNotFound) || err == nil && (r.running() != nil || !r.mustRun()) {
			return
		}
		slog.Error("restart", "repo", r.name, "error", err)
	}
}
