package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/running"
	"bulkhead/isolate/dataroot"
)

const (
	firstRetryDelay = time.Second
	lastRetryDelay  = time.Minute
	// socketCloseDelay is how long a destroyed fork's Docker clients have to learn why.
	socketCloseDelay = 2 * time.Second
)

// next needs opLock held.
func (r *Repo) next(goal lifecycle.Goal) (lifecycle.Step, *running.Cell) {
	if r.record.IsRetired() {
		return lifecycle.Done, nil
	}
	state, cell := r.Cell.Observe()
	return lifecycle.Next(r.Record(), lifecycle.Observed{Cell: state, Building: r.building, Frozen: r.Cell.IsFrozen()}, goal), cell
}

// reconcile takes the steps that bring the repo to its desired state and to the goal. It is the only way to
// start a repo. It needs opLock held, and returns the cell, which is not nil for Dockerd and Serving.
func (r *Repo) reconcile(ctx context.Context, job *Job, goal lifecycle.Goal) (*running.Cell, error) {
	var taken []lifecycle.Step
	for {
		step, cell := r.next(goal)
		var err error
		switch {
		case step == lifecycle.Done && (goal == lifecycle.Dockerd || goal == lifecycle.Serving) && r.Cell.IsFrozen():
			err = r.Cell.CheckThawed()
		case step == lifecycle.Done && cell == nil && (goal == lifecycle.Dockerd || goal == lifecycle.Serving):
			return nil, r.record.Error(catalog.ErrNotFound) // It is in the trash, or was on its way there.
		case step == lifecycle.Done:
			if cell != nil && len(taken) > 0 && taken[len(taken)-1] != lifecycle.RunUpHook {
				job.WarnIf(cell.Publish(ctx))
			}
			return cell, nil
		case slices.Contains(taken, step):
			err = fmt.Errorf("the dockerd of %s ended while the repo was starting", r.Name())
		default:
			err = r.take(ctx, job, step, cell)
		}
		if taken = append(taken, step); err != nil {
			return nil, errors.Join(err, r.dropFailedIntent())
		}
	}
}

// take carries out one step. One that stops or removes something goes on if ctx is cancelled.
func (r *Repo) take(ctx context.Context, job *Job, step lifecycle.Step, cell *running.Cell) error {
	uncancelled := context.WithoutCancel(ctx)
	switch step {
	case lifecycle.Destroy:
		return job.Step("delete", func() error { return r.destroy(uncancelled) })
	case lifecycle.MoveToTrash:
		return job.Step("move to the trash", func() error { return r.moveToTrash(uncancelled) })
	case lifecycle.RollBack:
		return job.Step("replace the image", func() error { return r.rollBack(uncancelled, job) })
	case lifecycle.FinishApply:
		job.WarnIf(r.Review.mountAndFinishApply(ctx)) // The next start tries again.
		return r.endIntent(catalog.Applying)
	case lifecycle.Stop:
		return errors.Join(job.Step("stop Docker", func() error { return r.Cell.Stop(uncancelled) }), r.endIntent(catalog.Stopping))
	case lifecycle.Boot:
		if r.Record().Kind == catalog.Mirror && !r.building {
			return r.record.Error(errIsMirror)
		}
		if !r.record.IsGrand() {
			r.m.makeRoomForForks(ctx)
		}
		if err := job.Step("mount", func() error { return r.readyImage(ctx) }); err != nil {
			return err
		}
		return job.Step("start Docker", func() error { return r.Cell.Start(ctx) })
	case lifecycle.Prepare:
		return r.prepare(ctx, job, cell)
	case lifecycle.OpenCell:
		cell.Open()
		return nil
	case lifecycle.Resume:
		return cell.ResumeContainers(ctx, job)
	case lifecycle.RunUpHook:
		r.checkpointBeforeHook(ctx, job, hooks.Up)
		return inOrder(
			func() error { return r.Preparer.RunUpHook(ctx, job, cell) },
			func() error { return cell.Publish(ctx) },
			func() error { return r.endIntent(catalog.Starting) },
		)
	}
	return fmt.Errorf("unknown step %q", step)
}

func (r *Repo) endIntent(intent catalog.Intent) error {
	if r.Record().Intent != intent || r.record.IsRetired() {
		return nil
	}
	return r.record.Force(func(record *catalog.Repo) { record.Intent = "" }) // Or a full disk would have the step repeated.
}

// dropFailedIntent keeps a failed up hook from being run again and again. One that
// the daemon's exit has interrupted is left for the next daemon.
func (r *Repo) dropFailedIntent() error {
	if r.m.closing.Err() != nil {
		return nil
	}
	return r.endIntent(catalog.Starting)
}

// readyImage mounts the image, and makes it fit for a dockerd to start on.
func (r *Repo) readyImage(ctx context.Context) error {
	err := inOrder(r.Cell.Kill, func() error { return r.Review.mountAndFinishApply(ctx) }, r.image.SettleBarriers)
	if err != nil || !r.Record().Unprepared {
		return err
	}
	// A fork does not get the homes of its parent's users.
	return errors.Join(os.RemoveAll(r.image.Path(image.HomeDir)), r.image.WithDataRoot((*dataroot.DataRoot).PinRunning), r.Preparer.Scrub(ctx, nil))
}

// prepare makes a fork's first start. If its fork hook fails, the fork still holds
// what the hook was to remove, so it is not kept for another try.
func (r *Repo) prepare(ctx context.Context, job *Job, cell *running.Cell) error {
	err := r.Preparer.Start(ctx, job, cell)
	if err == nil || r.building {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if failure, ok := errors.AsType[*running.HookError](err); !ok || failure.Hook != hooks.Fork {
		return errors.Join(err, r.Cell.Stop(ctx))
	}
	defer r.Docker.closeAfter(socketCloseDelay)()
	if undone := errors.Join(r.record.SetIntent(catalog.Deleting), r.destroy(ctx)); undone != nil {
		return errors.Join(err, undone)
	}
	r.destroyedBy = fmt.Errorf("%w; %s was destroyed", err, r.Name())
	return r.destroyedBy
}

// ensureOpen returns the repo's open cell, and starts it if need be.
func (r *Repo) ensureOpen(ctx context.Context, job *Job, evenIfDown bool) (cell *running.Cell, err error) {
	if cell := r.Cell.IfOpen(); cell != nil {
		return cell, r.Cell.CheckThawed()
	}
	err = r.operate(ctx, job, func(ctx context.Context) error {
		if r.Record().Desired.IsDown() && r.Cell.Running() == nil && !evenIfDown {
			return r.record.Error(ErrDown)
		}
		cell, err = r.reconcile(ctx, job, lifecycle.Serving)
		return err
	})
	return cell, err
}

func (r *Repo) retryLater() { go r.retrying.do(r.retry) }

// retryIfUnsettled needs opLock held.
func (r *Repo) retryIfUnsettled() {
	if step, _ := r.next(lifecycle.Desired); step != lifecycle.Done {
		r.retryLater()
	}
}

// retry reconciles once, after a pause that grows with each failure. If that
// leaves the repo unsettled, operateEvenIfBusy asks for the next.
func (r *Repo) retry() {
	if r.failures++; time.Since(r.lastRetry) > lastRetryDelay {
		r.failures = 0
	}
	defer func() { r.lastRetry = time.Now() }()
	select {
	case <-time.After(min(firstRetryDelay<<min(r.failures, 10), lastRetryDelay)):
	case <-r.m.closing.Done():
		return
	}
	r.logFailure("restart", r.reconcileUnattended(r.m.closing))
}

// reconcileUnattended reconciles with nobody waiting.
func (r *Repo) reconcileUnattended(ctx context.Context) error {
	job := progress.Unattended(r.Name())
	return r.operateEvenIfBusy(ctx, job, func(ctx context.Context) error {
		_, err := r.reconcile(ctx, job, lifecycle.Desired)
		return err
	})
}

// logFailure is for work in the background. It reports whether err was worth logging.
func (r *Repo) logFailure(what string, err error) bool {
	if err == nil || r.m.closing.Err() != nil || errors.Is(err, catalog.ErrNotFound) {
		return false
	}
	slog.Error(what, "repo", r.Name(), "error", err)
	return true
}
