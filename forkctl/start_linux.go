package forkctl

import (
	"context"
	"errors"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/fault"
)

// start makes the repo usable: its cell runs, a new fork is prepared and,
// unless the repo was taken down, the containers that ran before run again.
func (r *Repo) start(ctx context.Context, job *Job) (_ *live, retErr error) {
	l, err := r.boot(ctx, job)
	if err != nil {
		return nil, err
	}
	record := r.Record()
	if record.Unprepared {
		defer func() {
			if retErr != nil && record.Intent != catalog.Forking {
				retErr = errors.Join(retErr, r.stop(context.WithoutCancel(ctx)))
			}
		}()
	} else {
		l.open()
	}
	if record.Unprepared {
		if err := r.prepare(ctx, job, l, record); err != nil {
			return nil, err
		}
		l.open()
	} else if !record.Wish.IsDown() {
		if err := r.resume(ctx, job, l); err != nil {
			return nil, err
		}
	}
	if err := l.publish(ctx); err != nil {
		job.Warn(err.Error())
	}
	return l, nil
}

func (r *Repo) resume(ctx context.Context, job *Job, l *live) error {
	containers := r.Record().Resume
	if len(containers) == 0 {
		return nil
	}
	pace := stack.Eager
	if r.Record().Kind.IsGrand() {
		pace = stack.Patient
	}
	return job.step("start containers", func() error {
		problems, err := l.stack.Resume(ctx, containers, stack.Plan{Pace: pace})
		if err != nil {
			return err
		}
		for _, problem := range problems {
			job.Warn(problem.Error())
		}
		return r.update(func(record *catalog.Repo) { record.Resume = nil })
	})
}

// prepare brings a new fork's application up, and takes its starting point.
func (r *Repo) prepare(ctx context.Context, job *Job, l *live, before catalog.Repo) error {
	first := bringUp{repo: r, job: job, live: l, ran: r.Record().Resume}
	problems, err := first.run(ctx)
	if err != nil {
		return err
	}
	for _, problem := range problems {
		if len(first.ran) == 0 {
			job.warnf("nothing ran in %s, and its copy did not come up: %v", before.Parent, problem)
		} else {
			job.Warn(problem.Error())
		}
	}
	if err := r.update(func(record *catalog.Repo) { record.Resume = nil }); err != nil {
		return err
	}
	if err := r.setBarriers(true); err != nil {
		return err
	}
	if err := r.markStartingPoint(ctx, job); err != nil {
		return err
	}
	return r.update(func(record *catalog.Repo) { record.Unprepared = false })
}

// use returns the repo's open cell, and starts it if need be.
func (r *Repo) use(ctx context.Context, job *Job, evenIfDown bool) (l *live, err error) {
	if l := r.running(); l != nil && l.isOpen() {
		return l, nil
	}
	err = r.operate(ctx, job, func(ctx context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		if r.Record().Wish.IsDown() && r.running() == nil && !evenIfDown {
			return fault.InRepo(r.name, ErrDown)
		}
		l, err = r.start(ctx, job)
		return err
	})
	return l, err
}
