package forkctl

import (
	"context"
	"errors"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/stack"
)

// hookGrace is how long a failing health check keeps the fork hook waiting, which may be what cures it.
const hookGrace = 10 * time.Second

// A bringUp is the first start of a fork's application.
type bringUp struct {
	repo *Repo
	job  *Job
	live *live
	// ran are the containers that ran in the parent. If there are none, the up hook starts things.
	ran []catalog.Container

	keys     *rekey.Rekeyer
	plan     stack.Plan
	began    time.Time
	upFailed bool
	// problems are the containers that are not ready. They do not end it.
	problems []error
}

// run re-keys the databases, starts the rest and runs the fork hook. It returns the problems that are left after that.
func (b *bringUp) run(ctx context.Context) (problems []error, err error) {
	if b.keys, err = b.repo.newRekeyer(b.live); err != nil {
		return nil, err
	}
	b.live.rekeyer.Store(b.keys) // For the containers that hooks start.
	defer b.live.rekeyer.Store(nil)
	b.began, b.plan = time.Now(), stack.Plan{Pace: stack.Eager, AfterStart: b.keys.Rekey}
	dir := b.repo.inImage(workingDir)
	files, _ := hooks.Find(ctx, dir) // The hook fails for that.
	hasHook := hooks.Fork.MayBeDefined(dir, files)
	if hasHook {
		b.plan.Grace = hookGrace
	}

	if err := b.start(ctx); err != nil {
		return nil, err
	}
	if _, err := b.keys.Finish(ctx); err != nil {
		return nil, err
	}
	if err := b.runForkHook(ctx); err != nil {
		return nil, err
	}
	// The up hook may have started an application before its database was re-keyed.
	if hasHook || len(b.ran) == 0 && b.keys.FoundServer() {
		if err := b.recover(ctx); err != nil {
			return nil, err
		}
	}
	failures, err := b.keys.Finish(ctx)
	for _, failure := range failures {
		b.job.Warn(failure.Error())
	}
	return b.problems, err
}

func (b *bringUp) start(ctx context.Context) error {
	if len(b.ran) == 0 {
		b.up(ctx, b.plan.Grace)
		return context.Cause(ctx)
	}
	return b.job.step("start containers", func() (err error) {
		var ids []string
		for _, c := range b.ran {
			ids = append(ids, c.ID)
		}
		b.plan.First = b.keys.DataServices(ctx, ids)
		b.problems, err = b.live.stack.Resume(ctx, b.ran, b.plan)
		return err
	})
}

func (b *bringUp) up(ctx context.Context, grace time.Duration) {
	err := b.repo.runHook(ctx, b.job, b.live, hooks.Up)
	if b.upFailed = err != nil; !b.upFailed {
		err = b.awaitServices(ctx, grace)
	}
	b.problems = problemsOf(err)
}

func (b *bringUp) awaitServices(ctx context.Context, grace time.Duration) error {
	return b.job.step("wait for health checks", func() error {
		return stack.WithinGrace(ctx, grace, func(ctx context.Context) error { return b.live.stack.WaitForServices(ctx, b.began) })
	})
}

// runForkHook gives a hook that failed while containers were still starting a second run, once they have.
func (b *bringUp) runForkHook(ctx context.Context) error {
	err := b.repo.runHook(ctx, b.job, b.live, hooks.Fork)
	if _, failed := errors.AsType[*HookError](err); !failed || !slices.ContainsFunc(b.problems, stack.IsPending) {
		return err
	}
	b.job.warnf("%v; it runs again when the containers have finished starting", err)
	if err := b.recover(ctx); err != nil {
		return err
	}
	return b.repo.runHook(ctx, b.job, b.live, hooks.Fork)
}

// recover gives the containers that failed a second chance, and waits for all.
func (b *bringUp) recover(ctx context.Context) error {
	containers, plan := b.ran, b.plan
	err := b.job.step("check containers", func() (err error) {
		if len(b.ran) == 0 {
			plan.Pace = stack.Patient // Compose goes by Docker's verdicts.
			if containers, err = b.live.stack.Services(ctx, b.began); err != nil {
				return err
			}
		}
		b.problems, err = b.live.stack.Recover(ctx, containers, b.problems, plan)
		return err
	})
	if err != nil || len(b.ran) > 0 || len(b.problems) > 0 {
		return err
	}
	if b.began = time.Now(); b.upFailed {
		b.up(ctx, 0)
	} else {
		b.problems = problemsOf(b.awaitServices(ctx, 0))
	}
	return context.Cause(ctx)
}

func problemsOf(err error) []error {
	if err == nil {
		return nil
	}
	return []error{err}
}
