package forkctl

import (
	"context"
	"errors"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/secretsfs"
)

// Reset takes the repo back to a checkpoint, and returns a new one of what that
// replaced. Name, socket and ports stay, and a repo that ran runs again.
func (r *Repo) Reset(ctx context.Context, job *Job, id string) (replaced catalog.Checkpoint, err error) {
	r.interrupt("a reset")
	err = r.operate(ctx, job, func(ctx context.Context) error {
		before := r.Record()
		if before.Intent != catalog.Resetting { // One that failed may be repeated.
			if err := r.whole(); err != nil {
				return err
			}
		}
		if _, err := r.FindCheckpoint(id); err != nil {
			return err
		}
		if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
			return err
		}
		ran, uninterrupted := r.running() != nil, context.WithoutCancel(ctx)
		if replaced, err = r.beginReset(uninterrupted, job, id); err != nil {
			if ran && r.whole() == nil {
				_, startErr := r.start(uninterrupted, job)
				err = errors.Join(err, startErr)
			}
			return err
		}
		if err := job.step("replace the image", func() error { return r.rewind(uninterrupted, job) }); err != nil {
			return err
		}
		if err := r.startAfterReset(ctx, job, ran); err != nil {
			job.warnf("%s was reset, but did not come up: %v", r.name, err)
		}
		return nil
	})
	return replaced, err
}

// beginReset stops the repo before it checkpoints it, so that no write falls in between.
func (r *Repo) beginReset(ctx context.Context, job *Job, id string) (replaced catalog.Checkpoint, err error) {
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
			replaced, err = r.snapshot(ctx, catalog.Replaced, "before reset to "+id)
			return err
		})
		if err != nil {
			return replaced, err
		}
	}
	return replaced, r.update(func(record *catalog.Repo) { record.Intent, record.ResetTo = catalog.Resetting, id })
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
		func() error { return r.m.secrets.Copy(source, r.guid) },
		func() error { return r.pinRunning(ctx, job) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return r.update(func(record *catalog.Repo) {
		record.Intent, record.ResetTo, record.Size, record.Resume = "", "", checkpoint.Size, checkpoint.Resume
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
