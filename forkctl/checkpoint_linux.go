package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/retention"
	"bulkhead/internal/fault"
)

const (
	// StartingPoint is the id of the checkpoint that a fork begins with.
	StartingPoint = "start"

	maxAskedCheckpoints = 200
	maxReasonLength     = 500
)

// imageOf names a checkpoint in the pool and in the secret store. Whatever has
// the repo's GUID and a dot before its name goes with the repo.
func (r *Repo) imageOf(checkpoint catalog.Checkpoint) string { return r.guid + "." + checkpoint.ID }

// LastGood returns the checkpoint from before the latest loss, or wraps a *retention.LastGoodError.
func (r *Repo) LastGood() (catalog.Checkpoint, error) {
	good, err := retention.LastGood(r.Record().Checkpoints, r.Reclaimed())
	if err != nil {
		return good, fault.InRepo(r.name, err)
	}
	return good, nil
}

// FindCheckpoint returns the checkpoint with that id.
func (r *Repo) FindCheckpoint(id string) (catalog.Checkpoint, error) {
	for _, checkpoint := range r.Record().Checkpoints {
		if checkpoint.ID == id {
			return checkpoint, nil
		}
	}
	return catalog.Checkpoint{}, fault.InRepo(r.name, fmt.Errorf("%w as %q", ErrNoCheckpoint, id))
}

// Checkpoint takes one that stays until it is removed.
func (r *Repo) Checkpoint(ctx context.Context, message string) (catalog.Checkpoint, error) {
	r.history.Lock()
	defer r.history.Unlock()
	record := r.Record()
	if r.whole() != nil || record.Unprepared {
		return catalog.Checkpoint{}, fault.InRepo(r.name, ErrBusy)
	}
	asked := slices.DeleteFunc(slices.Clone(record.Checkpoints), func(c catalog.Checkpoint) bool { return c.Cause != catalog.Asked })
	if len(asked) >= maxAskedCheckpoints {
		return catalog.Checkpoint{}, fault.InRepo(r.name, ErrTooManyCheckpoints)
	}
	return r.snapshot(ctx, catalog.Asked, message)
}

func (r *Repo) markStartingPoint(ctx context.Context, job *Job) error {
	return job.step("starting point", func() error {
		r.history.Lock()
		defer r.history.Unlock()
		// One that is there is from a start that a crash kept from finishing.
		if err := r.forget(ctx, r.Record().Checkpoints...); err != nil {
			return err
		}
		r.shedJournal()
		_, err := r.snapshot(ctx, catalog.Start, "starting point")
		return err
	})
}

// snapshot needs history held. The record comes last: without it, what was made is a stray.
func (r *Repo) snapshot(ctx context.Context, cause catalog.Cause, reason string) (catalog.Checkpoint, error) {
	return r.snapshotAs(ctx, catalog.Checkpoint{Cause: cause, Reason: reason})
}

// snapshotAs is snapshot for a caller that has more to say about the checkpoint.
func (r *Repo) snapshotAs(ctx context.Context, checkpoint catalog.Checkpoint) (_ catalog.Checkpoint, retErr error) {
	record := r.Record()
	checkpoint.ID, checkpoint.Time, checkpoint.Stamp = randomID(), time.Now().UTC(), r.m.catalog.Now()
	checkpoint.Reason = strings.ToValidUTF8(checkpoint.Reason[:min(len(checkpoint.Reason), maxReasonLength)], "")
	checkpoint.Size, checkpoint.Resume = record.Size, record.Resume
	if checkpoint.Cause == catalog.Start {
		checkpoint.ID = StartingPoint
	}
	if err := r.m.pool.EnsureHeadroom(ctx); err != nil {
		return checkpoint, err
	}
	image := r.imageOf(checkpoint)
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, r.m.removeCopy(context.WithoutCancel(ctx), image))
		}
	}()
	if err := r.bounded(ctx, func() error { return r.cloneImage(ctx, r.guid, image) }); err != nil {
		return checkpoint, err
	}
	if err := r.m.secrets.Copy(r.guid, image); err != nil {
		return checkpoint, err
	}
	return checkpoint, r.update(func(record *catalog.Repo) {
		record.Checkpoints = append(slices.Clip(record.Checkpoints), checkpoint)
		if checkpoint.Cause == catalog.Start && record.Kind == catalog.Fork {
			record.Work = catalog.WorkNone
		} else if checkpoint.Cause != catalog.Reviewed {
			record.Work = catalog.WorkUnreviewed
		}
	})
}

// Forget removes a checkpoint.
func (r *Repo) Forget(ctx context.Context, id string) error {
	r.history.Lock()
	defer r.history.Unlock()
	checkpoint, err := r.FindCheckpoint(id)
	if err != nil {
		return err
	}
	if err := r.whole(); err != nil {
		return err
	}
	r.m.pool.DropBallastIfFull()
	return r.forget(context.WithoutCancel(ctx), checkpoint)
}

// thin applies retention. A burst of calls is tidied after, not during, each call.
func (r *Repo) thin(ctx context.Context) {
	r.history.Lock()
	defer r.history.Unlock()
	if r.whole() != nil {
		return
	}
	now := r.m.catalog.Now()
	expired := retention.Expired(r.Record().Checkpoints, now)
	const atOnce = 20 // Calls that need a checkpoint wait meanwhile.
	var quiet []catalog.Checkpoint
	var err error
	for _, checkpoint := range expired[:min(len(expired), atOnce)] {
		if retention.IsRecentLoss(checkpoint, now) {
			err = errors.Join(err, r.reclaim(ctx, checkpoint, true))
		} else {
			quiet = append(quiet, checkpoint)
		}
	}
	if err = errors.Join(err, r.forget(ctx, quiet...)); err != nil && ctx.Err() == nil {
		slog.Error("thin checkpoints", "repo", r.name, "error", err)
	}
}

func (r *Repo) forget(ctx context.Context, checkpoints ...catalog.Checkpoint) error {
	if len(checkpoints) == 0 {
		return nil
	}
	err := r.update(func(record *catalog.Repo) {
		record.Checkpoints = slices.DeleteFunc(slices.Clone(record.Checkpoints), func(kept catalog.Checkpoint) bool {
			return slices.ContainsFunc(checkpoints, func(c catalog.Checkpoint) bool { return c.ID == kept.ID })
		})
	})
	for _, checkpoint := range checkpoints {
		if err == nil {
			err = r.m.removeCopy(ctx, r.imageOf(checkpoint))
		}
	}
	return err
}

func (r *Repo) removeCheckpoints(ctx context.Context) error {
	r.awaitViews()
	r.history.Lock()
	defer r.history.Unlock()
	images, err := r.m.pool.List()
	for _, image := range images {
		if strings.HasPrefix(image, r.guid+".") {
			err = errors.Join(err, r.m.removeCopy(ctx, image))
		}
	}
	return err
}

// removeCopy removes the image last, since that is how a stray is found.
func (m *Manager) removeCopy(ctx context.Context, image string) error {
	if err := errors.Join(m.unmountView(ctx, image), m.secrets.Remove(image)); err != nil {
		return err
	}
	return m.pool.Remove(ctx, image)
}
