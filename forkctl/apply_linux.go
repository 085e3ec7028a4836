package forkctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
)

const (
	// stageDir is at the top of an image, where no cell sees it.
	stageDir     = "apply"
	rehearsalTTL = 24 * time.Hour
)

// The failures of an apply.
var (
	ErrNoParent = fault.New(fault.Usage, "has no parent to carry files to").
			Try("Name a fork whose parent is not deleted, or take the files as a patch", "bulkhead", "repo", "diff", "--name", fault.Repo, "--patch")
	ErrUnknownDigest = fault.New(fault.NotFound, "has no reviewed state with that digest").
				Try("Review it again, and give the whole digest that this prints", "bulkhead", "repo", "diff", "--name", fault.Repo)
)

// ApplyOptions say which files to carry.
type ApplyOptions struct {
	Digest string
	// Paths are clean, and relative to the working folder.
	Paths []string
	// Admit is that of a rehearsal's fork.
	Admit func(openFindings int) error
}

// Applied is what an apply did.
type Applied struct {
	Carried, Held []review.Change
	// Checkpoint is of the target, from just before. There is none if nothing was to do.
	Checkpoint catalog.Checkpoint
}

// Parent returns the very repo that this one was forked from, whatever its name is now.
func (r *Repo) Parent() (*Repo, error) {
	guid := r.Record().ParentGUID
	for _, other := range r.m.List() {
		if other.guid == guid {
			return other, nil
		}
	}
	return nil, fault.InRepo(r.name, ErrNoParent)
}

// Apply carries files from a reviewed state of r to target, which goes on
// running. It carries all that was chosen or, unless it wraps review.ErrHalfApplied, none.
func (r *Repo) Apply(ctx context.Context, job *Job, target *Repo, options ApplyOptions) (applied Applied, err error) {
	err = r.withReviewed(ctx, job, options.Digest, func(ctx context.Context, files *review.Files) error {
		return target.operate(ctx, job, func(ctx context.Context) error {
			plan, held, err := target.planApply(ctx, r, files, options.Paths)
			if applied.Held = held; err != nil || len(plan.Changes) == 0 {
				return err
			}
			if applied.Checkpoint, err = target.CheckpointBeforeLoss(ctx, "before apply from "+r.name); err != nil {
				return err
			}
			if applied.Carried = plan.Changes; len(plan.WithStandIns) > 0 {
				job.warnf("the fork wrote a stand-in into %s; it is carried as it is, so put the real value there yourself", review.Some(plan.WithStandIns))
			}
			return job.step("carry the files", func() error { return target.carry(ctx, plan) })
		})
	})
	return applied, err
}

// Rehearse tries an apply and then Up on a new fork of parent, which it does not
// change. It returns that fork if it was made, even with an error.
func (r *Repo) Rehearse(ctx context.Context, job *Job, parent *Repo, options ApplyOptions) (*Repo, Applied, error) {
	// The fork hook could hide a conflict, so the parent itself is asked first.
	err := r.withReviewed(ctx, job, options.Digest, func(ctx context.Context, files *review.Files) error {
		return parent.operate(ctx, job, func(ctx context.Context) error {
			_, _, err := parent.planApply(ctx, r, files, options.Paths)
			return err
		})
	})
	if err != nil {
		return nil, Applied{}, err
	}
	rehearsal, err := parent.Fork(ctx, job, ForkOptions{Tag: "rehearsal-" + randomID(), TTL: rehearsalTTL, Admit: options.Admit})
	if err != nil {
		return nil, Applied{}, err
	}
	applied, err := r.Apply(ctx, job, rehearsal, options)
	if err == nil {
		err = rehearsal.Up(ctx, job)
	}
	return rehearsal, applied, err
}

func randomID() string { return strings.ToLower(rand.Text()[:8]) }

func (r *Repo) withReviewed(ctx context.Context, job *Job, digest string, use func(context.Context, *review.Files) error) error {
	return r.whileViewing(ctx, job, func(ctx context.Context) error {
		checkpoints := r.Record().Checkpoints
		i := slices.IndexFunc(checkpoints, func(c catalog.Checkpoint) bool { return c.Digest == digest })
		if i < 0 || digest == "" {
			return fault.InRepo(r.name, ErrUnknownDigest)
		}
		job.Progress("compare")
		return r.withSides(ctx, checkpoints[i], func(_, _ view, sides review.Sides) error {
			files, err := review.Compare(ctx, sides)
			if err != nil {
				return err
			}
			if files.Digest(r.guid) != digest {
				return fault.InRepo(r.name, ErrUnknownDigest)
			}
			return use(ctx, files)
		})
	})
}

// planApply needs the repo's turn.
func (r *Repo) planApply(ctx context.Context, fork *Repo, files *review.Files, paths []string) (*review.Plan, []review.Change, error) {
	if err := r.whole(); err != nil {
		return nil, nil, err
	}
	if err := r.mount(ctx); err != nil {
		return nil, nil, err
	}
	if err := r.resumeApply(); err != nil {
		return nil, nil, err
	}
	inventory, err := inventoryAt(r.inImage(dataDir))
	if err != nil {
		return nil, nil, err
	}
	choice, err := files.Choose(paths, review.WrittenBy(inventory))
	if err != nil {
		return nil, nil, err
	}
	working, err := review.OpenTree(r.inImage(workingDir))
	if err != nil {
		return nil, nil, err
	}
	defer working.Close()
	state, err := fork.Secrets()
	if err != nil {
		return nil, nil, err
	}
	plan, err := files.Plan(ctx, choice.Taken, working, review.StandIns{Values: state.Drawn(), Named: paths})
	return plan, choice.Held, nothingCarried(err)
}

func nothingCarried(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("nothing was carried, because %w", err)
}

func (r *Repo) carry(ctx context.Context, plan *review.Plan) error {
	err := r.intend(catalog.Applying)
	if err == nil {
		err = nothingCarried(plan.Stage(ctx, r.inImage(stageDir)))
	}
	r.history.Lock() // No checkpoint or fork gets half of the files.
	defer r.history.Unlock()
	if err == nil {
		err = review.Arm(r.inImage(stageDir))
	}
	return errors.Join(err, r.settleApply(), r.intend(""))
}

func (r *Repo) settleApply() error {
	return review.Settle(r.inImage(stageDir), r.inImage(workingDir))
}

// resumeApply finishes or undoes an apply that was cut short. The image is mounted.
func (r *Repo) resumeApply() error {
	r.history.Lock()
	defer r.history.Unlock()
	err := r.settleApply()
	if _, undone := errors.AsType[*review.ConflictError](err); undone {
		slog.Error("an apply that was cut short was undone", "repo", r.name, "in_part", errors.Is(err, review.ErrHalfApplied))
		return nil
	}
	if err != nil {
		return fmt.Errorf("finish an apply: %w", err)
	}
	return nil
}
