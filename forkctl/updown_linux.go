package forkctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
)

const downHookLimit = 15 * time.Minute

// Up starts the repo, runs its up hook and waits until its services are
// ready. If that fails where nothing ran before, nothing runs afterwards; what
// was serving is never stopped because of a failure.
func (r *Repo) Up(ctx context.Context, job *Job) error {
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		if err := r.dropFailedMount(ctx, job); err != nil {
			return err
		}
		before := r.Record()
		undo, err := r.undoOfUp(ctx)
		if err != nil {
			return err
		}
		err = r.update(func(record *catalog.Repo) { record.Intent, record.Wish = catalog.Starting, catalog.WishUp })
		if err != nil {
			return err
		}
		if err = r.up(ctx, job); err == nil || undo == nil {
			return errors.Join(err, r.intend(""))
		}
		job.Progress("undo")
		return errors.Join(err, undo(context.WithoutCancel(ctx)), r.update(func(record *catalog.Repo) {
			record.Intent, record.Wish, record.Resume = "", before.Wish, before.Resume
		}))
	})
}

// undoOfUp returns what brings back the present state, or nil if the repo serves.
func (r *Repo) undoOfUp(ctx context.Context) (func(context.Context) error, error) {
	l := r.running()
	if l == nil {
		if record := r.Record(); record.Wish == catalog.WishUp && len(record.Resume) > 0 {
			return nil, nil // It will be serving again before the hook runs.
		}
		return r.stop, nil
	}
	if containers, err := l.stack.List(ctx, false); err != nil || len(containers) > 0 {
		return nil, err
	}
	return func(ctx context.Context) error { return l.stack.StopAll(ctx, r.stopLimit()) }, nil
}

func (r *Repo) up(ctx context.Context, job *Job) error {
	l, err := r.start(ctx, job)
	if err != nil {
		return err
	}
	if err := r.runUpHook(ctx, job, l); err != nil {
		return err
	}
	return l.publish(ctx)
}

func (r *Repo) runUpHook(ctx context.Context, job *Job, l *live) error {
	began := time.Now()
	if err := r.runHook(ctx, job, l, hooks.Up); err != nil {
		return err
	}
	return job.step("wait for health checks", func() error { return l.stack.WaitForServices(ctx, began) })
}

// Down runs the down hook and stops the cell; unmount also unmounts and locks
// the image. A hook that fails does not keep the repo up. Until the hook has
// ended, cancelling leaves the cell running.
func (r *Repo) Down(ctx context.Context, job *Job, unmount bool) error {
	r.interrupt("`repo down`")
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		if l := r.running(); l != nil {
			limited, cancel := context.WithTimeoutCause(ctx, downHookLimit, fmt.Errorf("the down hook took more than %v", downHookLimit))
			defer cancel()
			if err := r.runHook(limited, job, l, hooks.Down); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				job.warnf("%v; the containers were stopped without it", err)
			}
		}
		err := r.update(func(record *catalog.Repo) { record.Intent, record.Wish = catalog.Stopping, catalog.WishDown })
		if err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx)
		if err = job.step("stop Docker", func() error { return r.stop(ctx) }); err == nil && unmount {
			err = job.step("unmount", func() error { return r.unmount(ctx) })
		}
		return errors.Join(err, r.intend(""))
	})
}
