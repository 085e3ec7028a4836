package forkctl

import (
	"context"
	"errors"
	"slices"
	"sync"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
)

// keptReviews is how many of a fork's latest digests can be applied.
const keptReviews = 8

// ErrNoStartingPoint is a review of a grand.
var ErrNoStartingPoint = fault.New(fault.Usage, "is a grand, which has no starting point to be compared with").
	Try("Name a fork", "bulkhead", "repo", "list")

// Diff is how a repo differs from its starting point.
type Diff struct {
	// Digest is empty if there is nothing to apply, or no parent to apply it to.
	Digest             string
	Volumes            []review.Volume
	Containers, Images []review.Object
	// Inspection is nil unless the inspect hook was run.
	Inspection *Inspection
}

// DiffOptions say what is done with a frozen state.
type DiffOptions struct {
	// Files can read both sides until it returns.
	Files func(*review.Files) error
	// FilesOnly leaves out volumes, containers and images.
	FilesOnly bool
	// Inspect runs the inspect hook, if there is one.
	Inspect bool
}

// Diff freezes the repo's present state and compares it with the starting
// point. It starts nothing in the repo. A fork that nobody has entered has no differences.
func (r *Repo) Diff(ctx context.Context, job *Job, options DiffOptions) (diff Diff, err error) {
	if r.Record().Kind.IsGrand() {
		return diff, fault.InRepo(r.name, ErrNoStartingPoint)
	}
	var frozen catalog.Checkpoint
	err = r.whileViewing(ctx, job, func(ctx context.Context) (err error) {
		if r.Record().Unprepared {
			return nil
		}
		if frozen, err = r.freeze(ctx); err != nil {
			return err
		}
		job.Progress("compare")
		return r.withSides(ctx, frozen, func(before, after view, sides review.Sides) error {
			if !options.FilesOnly {
				diff.Containers = review.CompareObjects(before.inventory.Containers, after.inventory.Containers)
				diff.Images = review.CompareObjects(before.inventory.Images, after.inventory.Images)
				if diff.Volumes, err = review.CompareVolumes(ctx, before.data, after.data); err != nil {
					return err
				}
			}
			files, err := review.Compare(ctx, sides)
			if err != nil {
				return err
			}
			if r.Record().Kind == catalog.Fork && len(files.Changes) > 0 {
				diff.Digest = files.Digest(r.guid)
			}
			if options.Inspect && files.HasInspect {
				diff.Inspection = &Inspection{HookChanged: files.HookChanged()}
			}
			return options.Files(files)
		})
	})
	if frozen.ID == "" {
		return diff, err
	}
	if err == nil && diff.Inspection != nil {
		diff.Inspection.Lines, diff.Inspection.Err = r.inspect(ctx, job, frozen)
		err = context.Cause(ctx)
	}
	if err != nil {
		diff.Digest, diff.Inspection = "", nil
	}
	return diff, errors.Join(err, r.keepReview(context.WithoutCancel(ctx), frozen, diff.Digest))
}

func (r *Repo) freeze(ctx context.Context) (catalog.Checkpoint, error) {
	r.history.Lock()
	defer r.history.Unlock()
	if err := r.whole(); err != nil {
		return catalog.Checkpoint{}, err
	}
	frozen, err := r.snapshot(ctx, catalog.Reviewed, "shown by a diff")
	if err != nil {
		return catalog.Checkpoint{}, err
	}
	return frozen, nil
}

// withSides needs viewing held.
func (r *Repo) withSides(ctx context.Context, frozen catalog.Checkpoint, use func(before, after view, sides review.Sides) error) error {
	start, err := r.FindCheckpoint(StartingPoint)
	if err != nil {
		return err
	}
	// The two are mounted at once, and unmounted at once, which takes long after a walk of many files.
	lent, returned, ended := make(chan view), make(chan struct{}), make(chan error, 1)
	giveBack := sync.OnceFunc(func() { close(returned) })
	go func() {
		defer close(lent)
		ended <- r.withView(ctx, start, func(before view) error {
			select {
			case lent <- before:
				<-returned
			case <-returned:
			}
			return nil
		})
	}()
	err = r.withView(ctx, frozen, func(after view) error {
		defer giveBack()
		before, mounted := <-lent
		if !mounted {
			return nil // ended has the cause.
		}
		return use(before, after, review.Sides{
			Before: before.working, After: after.working, Frozen: start.Time,
			Written: review.WrittenBy(before.inventory, after.inventory),
		})
	})
	giveBack()
	return errors.Join(err, <-ended)
}

// keepReview files a frozen state under its digest, in place of any other with
// the same one, or removes it if there is none.
func (r *Repo) keepReview(ctx context.Context, frozen catalog.Checkpoint, digest string) error {
	r.history.Lock()
	defer r.history.Unlock()
	if err := r.whole(); err != nil && digest != "" {
		return err
	}
	if digest == "" {
		return r.forget(ctx, frozen)
	}
	var surplus []catalog.Checkpoint
	err := r.update(func(record *catalog.Repo) {
		record.Checkpoints = slices.Clone(record.Checkpoints)
		if !r.activity.IsBusy() { // Otherwise more may have been done since it was frozen.
			record.Work = catalog.WorkReviewed
		}
		others := 0
		for i, c := range slices.Backward(record.Checkpoints) {
			switch {
			case c.Cause != catalog.Reviewed:
			case c.ID == frozen.ID:
				record.Checkpoints[i].Digest, record.Checkpoints[i].Reason = digest, "shown by a diff as "+digest
			case c.Digest == digest || others == keptReviews-1:
				surplus = append(surplus, c)
			default:
				others++
			}
		}
	})
	if err != nil {
		return err
	}
	return r.forget(ctx, surplus...)
}
