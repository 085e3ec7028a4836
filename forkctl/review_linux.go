package forkctl

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
	"bulkhead/isolate/dataroot"
)

var errNoStartingPoint = fault.New(fault.Usage, "is a grand, which has no starting point to be compared with").Try("Name a fork", "bulkhead", "repo", "list")

// Review shows what was done in a fork, and carries its files to the parent.
type Review struct {
	repo *Repo
	// lock is held while checkpoints are mounted. It is not the repo's opLock, so that a fork's hooks cannot hold off its review.
	lock chan struct{}
}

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
	Files func(context.Context, *review.Files) error
	// FilesOnly leaves out volumes, containers and images.
	FilesOnly bool
	// Inspect runs the inspect hook, if there is one.
	Inspect bool
}

// Diff freezes the repo's present state and compares it with the starting
// point. It starts nothing in the repo. A fork that nobody has entered has no differences.
func (v *Review) Diff(ctx context.Context, job *Job, options DiffOptions) (diff Diff, err error) {
	r := v.repo
	if r.record.IsGrand() {
		return diff, r.record.Error(errNoStartingPoint)
	}
	var frozen catalog.Checkpoint
	err = v.whileViewing(ctx, job, func(ctx context.Context) (err error) {
		if r.Record().Unprepared {
			return nil
		}
		if frozen, err = r.Checkpoints.Take(ctx, catalog.Checkpoint{Cause: catalog.Reviewed, Reason: "shown by a diff"}); err != nil {
			return err
		}
		job.Progress("compare")
		return v.withSides(ctx, frozen, func(before, after view, sides review.Sides) error {
			if !options.FilesOnly {
				diff.Containers = review.CompareObjects(before.inventory.Containers, after.inventory.Containers)
				diff.Images = review.CompareObjects(before.inventory.Images, after.inventory.Images)
				if diff.Volumes, err = review.CompareVolumes(ctx, review.Sides{Before: before.data, After: after.data, Unchanged: sides.Unchanged}); err != nil {
					return err
				}
			}
			files, err := review.Compare(ctx, sides)
			if err != nil {
				return err
			}
			if r.Record().Kind == catalog.Fork && len(files.Changes) > 0 {
				diff.Digest = files.Digest(r.record.GUID)
			}
			if options.Inspect && files.HasInspect {
				diff.Inspection = &Inspection{HookChanged: files.HookChanged}
			}
			return options.Files(ctx, files)
		})
	})
	if frozen.ID == "" {
		return diff, err
	}
	if err == nil && diff.Inspection != nil {
		diff.Inspection.Lines, diff.Inspection.Err = v.inspect(ctx, job, frozen)
		err = context.Cause(ctx)
	}
	if err != nil {
		diff.Digest, diff.Inspection = "", nil
	}
	return diff, errors.Join(err, r.Checkpoints.KeepReview(context.WithoutCancel(ctx), frozen, diff.Digest, !r.activity.IsBusy()))
}

// withSides needs lock held.
func (v *Review) withSides(ctx context.Context, frozen catalog.Checkpoint, use func(before, after view, sides review.Sides) error) error {
	start, err := v.repo.Checkpoints.Find(checkpoint.StartingPoint)
	if err != nil {
		return err
	}
	// The two are mounted at once, and unmounted at once, which takes long after a walk of many files.
	lent, returned, ended := make(chan view), make(chan struct{}), make(chan error, 1)
	release := sync.OnceFunc(func() { close(returned) })
	go func() {
		defer close(lent)
		ended <- v.withView(ctx, start, func(before view) error {
			select {
			case lent <- before:
				<-returned
			case <-returned:
			}
			return nil
		})
	}()
	err = v.withView(ctx, frozen, func(after view) error {
		defer release()
		unchanged, err := v.repo.Preparer.Unchanged(frozen.ID, filepath.Dir(after.working.Name()))
		if err != nil {
			return err
		}
		before, mounted := <-lent
		if !mounted {
			return nil // ended has the cause.
		}
		return use(before, after, review.Sides{
			Before: before.working, After: after.working, Frozen: start.Time, Unchanged: unchanged,
			Written: review.WrittenBy(before.inventory, after.inventory),
		})
	})
	release()
	return errors.Join(err, <-ended)
}

// whileViewing is operate for work that only needs checkpoints.
func (v *Review) whileViewing(ctx context.Context, job *Job, work func(context.Context) error) error {
	return v.repo.withLock(ctx, job, v.lock, func(ctx context.Context) error {
		if err := v.repo.record.CheckUsable(); err != nil {
			return err
		}
		return work(ctx)
	})
}

// wait returns once no checkpoint is mounted. It is for a repo that is being deleted or a Manager that closes, where no new review begins.
func (v *Review) wait() {
	v.lock <- struct{}{}
	<-v.lock
}

// view is a checkpoint, mounted for reading.
type view struct {
	working, data review.Tree
	inventory     dataroot.Inventory
}

func (v *Review) withView(ctx context.Context, of catalog.Checkpoint, use func(view) error) error {
	return v.repo.Checkpoints.ReadCopy(ctx, v.repo.Checkpoints.ImageID(of.ID), func(root *os.Root) (err error) {
		var mounted view
		if mounted.working, err = review.OpenTree(filepath.Join(root.Name(), image.WorkingDir)); err != nil {
			return err
		}
		defer mounted.working.Close()
		if mounted.data, err = review.OpenTree(filepath.Join(root.Name(), image.DataDir)); err != nil {
			return err
		}
		defer mounted.data.Close()
		if mounted.inventory, err = image.FromDataRoot(root.Name(), (*dataroot.DataRoot).Inventory); err != nil {
			return err
		}
		return use(mounted)
	})
}

// Written returns the paths in the working folder that containers, running or not, can write to.
func (v *Review) Written(ctx context.Context) (written []string, err error) {
	err = v.repo.Checkpoints.ReadPresent(ctx, func(root *os.Root) error {
		inventory, err := image.FromDataRoot(root.Name(), (*dataroot.DataRoot).Inventory)
		written = review.WrittenBy(inventory)
		return err
	})
	return written, err
}
