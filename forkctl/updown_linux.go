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
		undo, err := r.undoOfUp(ctx, job)
		if err != nil {
			return err
		}
		before := r.Record()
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

// undoOfUp returns what brings back the present state, or nil if the repo serves. A repo that is
// meant to be up first gets its containers back: after dockerd's death, only its files know of them.
func (r *Repo) undoOfUp(ctx context.Context, job *Job) (_ func(context.Context) error, err error) {
	l := r.running()
	wasStopped := l == nil
	if record := r.Record(); record.Wish == catalog.WishUp && (wasStopped || len(record.Resume) > 0) {
		if l, err = r.start(ctx, job); err != nil {
			return nil, err
		}
	} else if wasStopped {
		return r.stop, nil
	}
	if containers, err := l.stack.List(ctx, false); err != nil || len(containers) > 0 {
		return nil, err
	}
	if wasStopped && !r.mustRun() {
		return r.stop, nil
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
// the image. A hook that fails does not keep the repo up. Cancelling ends
// the hook, which may have stopped some containers, and the rest are stopped without it.
func (r *Repo) Down(ctx context.Context, job *Job, unmount bool) error {
	r.interrupt("`repo down`")
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		err := r.update(func(record *catalog.Repo) { record.Intent, record.Wish = catalog.Stopping, catalog.WishDown })
		if err != nil {
			return err
		}
		if l := r.running(); l != nil {
			limited, cancel := context.WithTimeoutCause(ctx, downHookLimit, fmt.Errorf("the down hook took more than %v", downHookLimit))
			defer cancel()
			if err := r.runHook(limited, job, l, hooks.Down); ctx.Err() != nil {
				job.warnf("the down hook was interrupted; the containers were stopped without it")
			} else if err != nil {
				job.warnf("%v; the containers were stopped without it", err)
			}
		}
		ctx = context.WithoutCancel(ctx)
		if err = job.step("stop Docker", func() error { return r.stop(ctx) }); err == nil && unmount {
			err = job.step("unmount", func() error { return r.unmount(ctx) })
		}
		return errors.Join(err, r.intend(""))
	})
}
