package forkctl

import (
	"context"
	"errors"
	"io"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/internal/fault"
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
	if _, err := r.secretsToRestore(id, choice); err != nil { // A reset that is refused interrupts nothing.
		return replaced, err
	}
	r.interrupt("a reset")
	err = r.operate(ctx, job, func(ctx context.Context) (retErr error) {
		if r.Record().Intent != catalog.Resetting { // One that failed may be repeated.
			if err := r.whole(); err != nil {
				return err
			}
		}
		secrets, err := r.secretsToRestore(id, choice)
		if err != nil {
			return err
		}
		if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
			return err
		}
		ran, uninterrupted := r.running() != nil, context.WithoutCancel(ctx)
		ctx, cancel := r.untilInterrupted(uninterrupted)
		defer cancel()
		job.Output = bestEffort{job.Output}
		defer func() {
			if (retErr != nil || ctx.Err() != nil) && r.mustRun() && r.whole() == nil {
				go r.revive()
			}
		}()
		if replaced, err = r.beginReset(uninterrupted, job, id, secrets); err != nil {
			if ran && r.whole() == nil {
				_, startErr := r.start(uninterrupted, job)
				err = errors.Join(err, startErr)
			}
			return err
		}
		if err := job.step("replace the image", func() error { return r.rewind(uninterrupted, job) }); err != nil {
			return err
		}
		err = r.startAfterReset(ctx, job, ran)
		if err != nil && errors.Is(context.Cause(ctx), ErrInterrupted) { // That operation decides whether it runs.
			job.warnf("%s was reset, and not started: %v", r.name, context.Cause(ctx))
		} else if err != nil {
			return fault.InRepo(r.name, &NotUpError{err})
		}
		return nil
	})
	return replaced, err
}

// bestEffort keeps a caller who has stopped reading from failing a hook.
type bestEffort struct{ io.Writer }

func (b bestEffort) Write(p []byte) (int, error) {
	_, _ = b.Writer.Write(p)
	return len(p), nil
}

// beginReset stops the repo before it checkpoints it, so that no write falls in between.
func (r *Repo) beginReset(ctx context.Context, job *Job, id string, secrets []string) (replaced catalog.Checkpoint, err error) {
	stop := r.kill // A fork loses nothing by it that it had flushed.
	if r.Record().Kind.IsGrand() {
		stop = func() error { return r.stop(ctx) }
	}
	if err := job.step("stop Docker", stop); err != nil {
		return replaced, err
	}
	r.history.Lock()
	defer r.history.Unlock()
	if _, err := r.FindCheckpoint(id); err != nil { // Retention may have taken it meanwhile.
		return replaced, err
	}
	if r.Record().Intent != catalog.Resetting {
		err = job.step("checkpoint", func() (err error) {
			replaced, err = r.snapshotAs(ctx, catalog.Checkpoint{Cause: catalog.Replaced, Reason: "before reset to " + id, ResetTo: id})
			return err
		})
		if err != nil {
			return replaced, err
		}
	}
	return replaced, r.update(func(record *catalog.Repo) {
		record.Intent, record.ResetTo, record.ResetSecrets = catalog.Resetting, id, secrets
	})
}

// rewind carries out the recorded reset, from wherever an earlier try stopped.
func (r *Repo) rewind(ctx context.Context, job *Job) error {
	checkpoint, err := r.FindCheckpoint(r.Record().ResetTo)
	if err != nil {
		return err
	}
	source := r.imageOf(checkpoint)
	for _, step := range []func() error{
		r.kill,
		func() error { return r.unmount(ctx) },
		func() error { return r.removeImage(ctx) },
		func() error { return r.cloneImage(ctx, source, r.guid) },
		func() error { return r.m.secrets.Reset(r.guid, source, r.Record().ResetSecrets) },
		func() error { return r.pinRunning(ctx, job) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return r.update(func(record *catalog.Repo) {
		record.Intent, record.ResetTo, record.ResetSecrets = "", "", nil
		record.Size, record.Resume = checkpoint.Size, checkpoint.Resume
		if record.Wish == catalog.WishRestored {
			record.Wish = catalog.WishUp
		}
		if record.Wish == catalog.WishUp {
			record.Intent = catalog.Starting
		}
	})
}

// pinRunning keeps dockerd from removing the checkpoint's --rm containers. An image
// that will not have it must not hold the reset up for ever.
func (r *Repo) pinRunning(ctx context.Context, job *Job) error {
	err := r.mount(ctx)
	if err == nil {
		err = r.withDataRoot((*dataroot.DataRoot).PinRunning)
	}
	if err == nil || errors.Is(err, secretsfs.ErrLocked) {
		return err
	}
	job.warnf("containers that were run with --rm may not come back: %v", err)
	return nil
}

// startAfterReset runs the up hook of a repo that is up, since the checkpoint
// may be from the middle of a `compose down`.
func (r *Repo) startAfterReset(ctx context.Context, job *Job, ran bool) (err error) {
	switch {
	case r.Record().Intent == catalog.Starting:
		if err = r.up(ctx, job); r.m.closing.Err() != nil {
			return err // The intent stays for the next daemon.
		}
	case ran:
		_, err = r.start(ctx, job)
	}
	return errors.Join(err, r.intend(""))
}
