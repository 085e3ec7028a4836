package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"bulkhead/forkctl/catalog"
)

const (
	firstRestartDelay = time.Second
	lastRestartDelay  = time.Minute
)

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
func (r *Repo) revive() { r.reviver.do(r.restartWithBackoff) }

func (r *Repo) restartWithBackoff() {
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
