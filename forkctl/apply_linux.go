package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/rebuild"
	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
)

const rehearsalTTL = 24 * time.Hour

// The failures of an apply.
var (
	errNoParent = fault.New(fault.Usage, "has no parent to carry files to").
			Try("Name a fork whose parent is not deleted, or take the files as a patch", "bulkhead", "repo", "diff", "--name", fault.Repo, "--patch")
	errUnknownDigest = fault.New(fault.NotFound, "has no reviewed state with that digest").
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

// Apply carries files from a reviewed state of the fork to target, which goes on
// running. It carries all that was chosen or, unless it wraps review.ErrHalfApplied, none.
func (v *Review) Apply(ctx context.Context, job *Job, target *Repo, options ApplyOptions) (applied Applied, err error) {
	err = v.withReviewed(ctx, job, options.Digest, func(ctx context.Context, files *review.Files) error {
		return target.operate(ctx, job, func(ctx context.Context) error {
			plan, held, err := target.Review.planApply(ctx, v.repo, files, options.Paths)
			if applied.Held = held; err != nil || len(plan.Changes) == 0 {
				return err
			}
			if applied.Checkpoint, err = target.Checkpoints.BeforeFilesChange(ctx, "before apply from "+v.repo.Name()); err != nil {
				return err
			}
			if applied.Carried = plan.Changes; len(plan.WithStandIns) > 0 {
				job.Warnf("the fork wrote a stand-in into %s; it is carried as it is, so put the real value there yourself", review.Some(plan.WithStandIns))
			}
			return job.Step("carry the files", func() error { return target.Review.carry(ctx, v.repo, plan) })
		})
	})
	return applied, err
}

// Rehearse tries an apply and then Up on a new fork of parent, which it does not
// change. It returns that fork if it was made, even with an error.
func (v *Review) Rehearse(ctx context.Context, job *Job, parent *Repo, options ApplyOptions) (*Repo, Applied, error) {
	// The fork hook could hide a conflict, so the parent itself is asked first.
	err := v.withReviewed(ctx, job, options.Digest, func(ctx context.Context, files *review.Files) error {
		return parent.operate(ctx, job, func(ctx context.Context) error {
			_, _, err := parent.Review.planApply(ctx, v.repo, files, options.Paths)
			return err
		})
	})
	if err != nil {
		return nil, Applied{}, err
	}
	rehearsal, err := parent.Fork(ctx, job, ForkOptions{Tag: "rehearsal-" + checkpoint.RandomID(), TTL: rehearsalTTL, Admit: options.Admit})
	if err != nil {
		return nil, Applied{}, err
	}
	if err := rehearsal.Egress.copyAccess(v.repo); err != nil { // Its builds need what those of the reviewed fork did.
		return rehearsal, Applied{}, err
	}
	applied, err := v.Apply(ctx, job, rehearsal, options)
	if err == nil {
		err = rehearsal.Up(ctx, job)
	}
	return rehearsal, applied, err
}

func (v *Review) withReviewed(ctx context.Context, job *Job, digest string, use func(context.Context, *review.Files) error) error {
	r := v.repo
	return v.whileViewing(ctx, job, func(ctx context.Context) error {
		checkpoints := r.Record().Checkpoints
		i := slices.IndexFunc(checkpoints, func(c catalog.Checkpoint) bool { return c.Digest == digest })
		if i < 0 || digest == "" {
			return r.record.Error(errUnknownDigest)
		}
		job.Progress("compare")
		return v.withSides(ctx, checkpoints[i], func(_, _ view, sides review.Sides) error {
			files, err := review.Compare(ctx, sides)
			if err != nil {
				return err
			}
			if files.Digest(r.record.GUID) != digest {
				return r.record.Error(errUnknownDigest)
			}
			return use(ctx, files)
		})
	})
}

// planApply is for the target of an apply, and needs its opLock held.
func (v *Review) planApply(ctx context.Context, fork *Repo, files *review.Files, paths []string) (*review.Plan, []review.Change, error) {
	if err := v.mountAndFinishApply(ctx); err != nil {
		return nil, nil, err
	}
	written, err := v.Written(ctx)
	if err != nil {
		return nil, nil, err
	}
	working, err := review.OpenTree(v.repo.image.Path(image.WorkingDir))
	if err != nil {
		return nil, nil, err
	}
	defer working.Close()
	history, err := review.ReadHistory(v.historyFile(fork))
	if err != nil {
		return nil, nil, err
	}
	state, err := fork.Secrets.Load()
	if err != nil {
		return nil, nil, err
	}
	standIns := review.StandIns{Values: state.Drawn(), Named: paths}
	if files, err = files.Against(ctx, working, history, standIns); err != nil {
		return nil, nil, err
	}
	choice, err := files.Choose(paths, written)
	if err != nil {
		return nil, nil, err
	}
	plan, err := files.Plan(ctx, choice.Taken, working, standIns)
	return plan, choice.Held, nothingCarried(err)
}

func nothingCarried(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("nothing was carried, because %w", err)
}

func (v *Review) historyFile(fork *Repo) string {
	return filepath.Join(v.repo.image.Path(image.AppliedDir), fork.record.GUID)
}

// record notes a plan for later applies and for the next up hook. If the plan is then undone, neither does harm.
func (v *Review) record(fork *Repo, plan *review.Plan) error {
	histories, _ := filepath.Glob(filepath.Join(v.repo.image.Path(image.AppliedDir), "*"))
	for _, other := range v.repo.m.ListAll() {
		histories = slices.DeleteFunc(histories, func(file string) bool { return file == v.historyFile(other) })
	}
	for _, file := range histories {
		_ = os.Remove(file) // Its fork is gone, so it only takes space.
	}
	if err := plan.Record(v.historyFile(fork)); err != nil {
		return err
	}
	return rebuild.Add(v.repo.image.Path(image.RebuildFile), plan.Paths(), plan.Rebuilt)
}

func (v *Review) carry(ctx context.Context, fork *Repo, plan *review.Plan) error {
	r := v.repo
	err := r.record.SetIntent(catalog.Applying)
	if err == nil {
		err = nothingCarried(plan.Stage(ctx, r.image.Path(image.ApplyDir)))
	}
	if err == nil {
		err = nothingCarried(v.record(fork, plan))
	}
	return r.Checkpoints.Exclusively(func() error { // No checkpoint or fork gets half of the files.
		if err == nil {
			err = review.Arm(r.image.Path(image.ApplyDir))
		}
		return errors.Join(err, v.settleApply(), r.record.SetIntent(""))
	})
}

func (v *Review) settleApply() error {
	return review.Settle(v.repo.image.Path(image.ApplyDir), v.repo.image.Path(image.WorkingDir))
}

// mountAndFinishApply mounts the image, and finishes or undoes an apply that was interrupted.
func (v *Review) mountAndFinishApply(ctx context.Context) error {
	if err := v.repo.image.Mount(ctx); err != nil {
		return err
	}
	err := v.repo.Checkpoints.Exclusively(v.settleApply)
	if _, undone := errors.AsType[*review.ConflictError](err); undone {
		slog.Error("an apply that was cut short was undone", "repo", v.repo.Name(), "in_part", errors.Is(err, review.ErrHalfApplied))
		return nil
	}
	if err != nil {
		return fmt.Errorf("finish an apply: %w", err)
	}
	return nil
}
