package forkctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
)

const downHookLimit = 15 * time.Minute

// Up starts the repo, runs its up hook and waits until its services are
// ready. If that fails where nothing ran before, nothing runs afterwards; what
// was serving is never stopped because of a failure.
func (r *Repo) Up(ctx context.Context, job *Job) error {
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := inOrder(r.Cell.CheckThawed, func() error { return r.dropFailedMount(ctx, job) }); err != nil {
			return err
		}
		undo, err := r.undoOfUp(ctx, job)
		if err != nil {
			return err
		}
		before := r.Record()
		if err := r.record.Update(func(record *catalog.Repo) { record.Intent, record.Desired = catalog.Starting, catalog.Up }); err != nil {
			return err
		}
		if _, err = r.reconcile(ctx, job, lifecycle.Desired); err == nil || undo == nil || r.Record().Intent.EndsInRemoval() {
			return err
		}
		job.Progress("undo")
		restore := func(record *catalog.Repo) {
			record.Intent, record.Desired, record.Resume = "", before.Desired, before.Resume
		}
		return errors.Join(err, undo(context.WithoutCancel(ctx)), r.record.Force(restore)) // Or a full disk would have the repo started again.
	})
}

// undoOfUp returns what brings back the present state, or nil if the repo serves. A repo that is
// meant to be up first gets its containers back: after dockerd's death, only its files know of them.
func (r *Repo) undoOfUp(ctx context.Context, job *Job) (_ func(context.Context) error, err error) {
	cell := r.Cell.Running()
	wasStopped := cell == nil
	if r.Record().Desired == catalog.Up {
		if cell, err = r.reconcile(ctx, job, lifecycle.Serving); err != nil {
			return nil, err
		}
	} else if wasStopped {
		return r.Cell.Stop, nil
	}
	if containers, err := cell.Docker.List(ctx, false); err != nil || len(containers) > 0 {
		return nil, err
	}
	if wasStopped && !lifecycle.MustRun(r.Record()) {
		return r.Cell.Stop, nil
	}
	return func(ctx context.Context) error { return cell.Docker.StopAll(ctx, r.Cell.StopLimit()) }, nil
}

// Down runs the down hook and stops the cell; unmount also unmounts and locks
// the image. A hook that fails does not keep the repo up. Cancelling ends
// the hook, which may have stopped some containers, and the rest are stopped without it.
func (r *Repo) Down(ctx context.Context, job *Job, unmount bool) error {
	r.interrupt("`repo down`")
	return r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.record.Update(func(record *catalog.Repo) { record.Intent, record.Desired = catalog.Stopping, catalog.Down }); err != nil {
			return err
		}
		if cell := r.Cell.Running(); cell != nil {
			limited, cancel := context.WithTimeoutCause(ctx, downHookLimit, fmt.Errorf("the down hook took more than %v", downHookLimit))
			defer cancel()
			r.checkpointBeforeHook(limited, job, hooks.Down)
			if err := cell.RunHook(limited, job, hooks.Down); ctx.Err() != nil {
				job.Warnf("the down hook was interrupted; the containers were stopped without it")
			} else if err != nil {
				job.Warnf("%v; the containers were stopped without it", err)
			}
		}
		if _, err := r.reconcile(ctx, job, lifecycle.Desired); err != nil || !unmount {
			return err
		}
		return job.Step("unmount", func() error { return r.unmount(context.WithoutCancel(ctx)) })
	})
}

// checkpointBeforeHook is for a grand's own hook, which can write to the working folder as a shell can.
// A full pool must not keep production from starting or stopping, so a failure is only a warning.
func (r *Repo) checkpointBeforeHook(ctx context.Context, job *Job, hook hooks.Hook) {
	dir := r.image.Path(image.WorkingDir)
	if files, err := hooks.Find(ctx, dir); err == nil && r.record.IsGrand() && hook.MayBeDefined(dir, files) {
		if err := r.Checkpoints.BeforeHook(ctx, "before the "+string(hook)+" hook"); err != nil {
			job.Warnf("the %s hook runs without a checkpoint: %v", hook, err)
		}
	}
}

// dropFailedMount ends the cell and the mount of an image that has turned read-only, so that the next
// start finds it as after a power cut. While the pool is still full, the repo goes on serving reads.
func (r *Repo) dropFailedMount(ctx context.Context, job *Job) error {
	if !r.image.HasFailed() {
		return nil
	}
	if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
		return err
	}
	return job.Step("unmount the read-only image", func() error { return inOrder(r.Cell.Kill, func() error { return r.unmount(ctx) }) })
}
