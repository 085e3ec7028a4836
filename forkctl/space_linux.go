package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// keepHeadroom grows the pool ahead of need, and brings back the repos that it failed.
func (m *Manager) keepHeadroom() {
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

// returnSurplus shrinks the pool while much of it is free, and then rests, since that moves data.
func (m *Manager) returnSurplus() {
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
	if !r.Record().Kind.IsGrand() {
		return
	}
	job := unattended(r.name)
	err := r.operate(r.m.closing, job, func(ctx context.Context) error {
		if r.whole() != nil || !r.imageHasFailed() {
			return nil
		}
		defer func() { go r.revive() }()
		return r.automatically("repo.remount", func() error { return r.dropFailedMount(ctx, job) })
	})
	if err != nil && r.m.closing.Err() == nil && !errors.Is(err, ErrNotFound) {
		slog.Error("mount again after a full pool", "repo", r.name, "error", err)
	}
}

func (r *Repo) imageHasFailed() bool {
	r.image.RLock()
	defer r.image.RUnlock()
	return r.m.pool.HasFailed(r.guid, r.inImage(""))
}

// dropFailedMount ends the cell and the mount of an image that has turned read-only, so that the next
// start finds it as after a power cut. While the pool is still full, the repo goes on serving reads.
func (r *Repo) dropFailedMount(ctx context.Context, job *Job) error {
	if !r.imageHasFailed() {
		return nil
	}
	if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
		return err
	}
	return job.step("unmount the read-only image", func() error {
		if err := r.kill(); err != nil {
			return err
		}
		return r.unmount(ctx)
	})
}
