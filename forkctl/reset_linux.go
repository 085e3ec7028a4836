package forkctl

import (
	"cmp"
	"context"
	"errors"
	"io"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs"
)

// NotUpError is a reset that was carried out, after which the repo did not come up.
type NotUpError struct {
	Err error
}

func (e *NotUpError) Error() string { return "was reset, but did not come up: " + e.Err.Error() }
func (e *NotUpError) Unwrap() error { return e.Err }

// Reset takes the repo back to a checkpoint, and returns a new one of what that replaced, also with a
// NotUpError. Name, socket and ports stay, and a repo that ran runs again. Once the repo is
// being stopped, the reset goes on without its caller.
func (r *Repo) Reset(ctx context.Context, job *Job, id string, choice SecretChoice) (replaced catalog.Checkpoint, err error) {
	if _, err := r.Secrets.toRestore(id, choice); err != nil { // A reset that is refused interrupts nothing.
		return replaced, err
	}
	r.interrupt("a reset")
	err = r.operateEvenIfBusy(ctx, job, func(ctx context.Context) error {
		if err := r.record.CheckUsable(); err != nil && r.Record().Intent != catalog.Resetting { // One that failed may be repeated.
			return err
		}
		secrets, err := r.Secrets.toRestore(id, choice)
		if err := cmp.Or(err, r.m.pool.EnsureHeadroom(ctx)); err != nil {
			return err
		}
		goal, uncancelled := lifecycle.Desired, context.WithoutCancel(ctx)
		if r.Cell.Running() != nil {
			goal = lifecycle.Serving
		}
		ctx, cancel := r.untilInterrupted(uncancelled)
		defer cancel()
		job.Output = bestEffort{job.Output}

		// The repo stops before it is checkpointed, so that no write falls in between.
		stop := r.Cell.Kill // A fork loses nothing by it that it had flushed.
		if r.record.IsGrand() {
			stop = func() error { return r.Cell.Stop(uncancelled) }
		}
		beginErr := job.Step("stop Docker", stop)
		if beginErr == nil {
			beginErr = job.Step("checkpoint", func() (err error) {
				replaced, err = r.Checkpoints.BeginReset(uncancelled, id, secrets)
				return err
			})
		}
		switch _, err = r.reconcile(ctx, job, goal); { // After beginErr, this brings back what ran.
		case err == nil || beginErr != nil || r.Record().Intent == catalog.Resetting:
			return errors.Join(beginErr, err)
		case errors.Is(context.Cause(ctx), ErrInterrupted): // That operation decides whether it runs.
			job.Warnf("%s was reset, and not started: %v", r.Name(), context.Cause(ctx))
			return nil
		}
		return r.record.Error(&NotUpError{err})
	})
	return replaced, err
}

// bestEffort keeps a caller who has stopped reading from failing a hook.
type bestEffort struct{ io.Writer }

func (b bestEffort) Write(p []byte) (int, error) {
	_, _ = b.Writer.Write(p)
	return len(p), nil
}

// rollBack carries out the recorded reset, from wherever an earlier try stopped. A repo that is up then
// runs its up hook, since the checkpoint may be from the middle of a `compose down`.
func (r *Repo) rollBack(ctx context.Context, job *Job) error {
	record := r.Record()
	target, err := r.Checkpoints.Find(record.ResetTo)
	if err != nil {
		return err
	}
	source := r.Checkpoints.ImageID(target.ID)
	err = inOrder(
		r.Cell.Kill,
		func() error { return r.unmount(ctx) },
		func() error { return r.image.Remove(ctx) },
		func() error { return r.image.Clone(ctx, source, record.GUID) },
		func() error {
			if record.Kind == catalog.Mirror { // Its stand-ins go with its image.
				return r.m.secrets.Copy(source, record.GUID)
			}
			return r.m.secrets.Reset(record.GUID, source, record.ResetSecrets)
		},
	)
	if err != nil {
		return err
	}
	// dockerd would remove the checkpoint's --rm containers. A damaged image must not hold the reset up for ever.
	if err = r.image.Mount(ctx); err == nil {
		err = r.image.WithDataRoot((*dataroot.DataRoot).PinRunning)
	}
	if errors.Is(err, secretsfs.ErrLocked) {
		return err
	} else if err != nil {
		job.Warnf("containers that were run with --rm may not come back: %v", err)
	}
	return r.record.Update(func(record *catalog.Repo) {
		record.Intent, record.ResetTo, record.ResetSecrets = "", "", nil
		record.Size, record.Resume = target.Size, target.Resume
		if record.Desired == catalog.Up || record.Desired == catalog.Undeleted {
			record.Intent, record.Desired = catalog.Starting, catalog.Up
		}
	})
}
