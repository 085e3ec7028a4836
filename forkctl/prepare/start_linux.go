package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/stack"
	"bulkhead/isolate/plan"
)

// hookGrace is how long a failing health check keeps the fork hook waiting, which may be what cures it.
const hookGrace = 10 * time.Second

// Start brings a new fork's application up in its closed cell, and takes its starting point.
func (p *Preparer) Start(ctx context.Context, job *progress.Job, cell *running.Cell) error {
	first := firstStart{job: job, cell: cell, ran: p.record.Get().Resume}
	problems, err := first.run(ctx, p)
	if err != nil {
		return err
	}
	for _, problem := range problems {
		if len(first.ran) == 0 {
			problem = fmt.Errorf("nothing ran in %s, and its copy did not come up: %w", p.record.Get().Parent, problem)
		}
		job.WarnIf(problem)
	}
	if err := p.record.Update(func(record *catalog.Repo) { record.Resume = nil }); err != nil {
		return err
	}
	if err := p.image.SetBarriers(true); err != nil {
		return err
	}
	if err := job.Step("starting point", func() error { return p.history.TakeStartingPoint(ctx) }); err != nil {
		return err
	}
	return p.record.Update(func(record *catalog.Repo) { record.Unprepared = false })
}

// Verify starts the application as Start does, but fails for any container that does not come up. It returns how many run.
func (p *Preparer) Verify(ctx context.Context, job *progress.Job, cell *running.Cell) (containers int, _ error) {
	first := firstStart{job: job, cell: cell, ran: slices.Clone(p.record.Get().Resume)}
	for i := range first.ran {
		first.ran[i].Unhealthy = false // Or a backup of a broken application would pass.
	}
	problems, err := first.run(ctx, p)
	if err := errors.Join(append(problems, err)...); err != nil {
		return 0, err
	}
	if err := job.Step("wait for health checks", func() error { return cell.Docker.AwaitVerdicts(ctx, first.began) }); err != nil {
		return 0, err
	}
	list, err := cell.Docker.List(ctx, false)
	return len(list), err
}

// RunUpHook brings a repo up. The first time, it re-keys the databases that a scratch repo with stand-ins was seeded with.
func (p *Preparer) RunUpHook(ctx context.Context, job *progress.Job, cell *running.Cell) error {
	if !p.record.Get().NeedsRekey {
		return cell.RunUpHook(ctx, job)
	}
	keys, err := p.newRekeyer(cell)
	if err != nil {
		return err
	}
	// Only once: whoever could plant verifiers for a later attempt could test guesses at the real values.
	if err := p.record.Update(func(record *catalog.Repo) { record.NeedsRekey = false }); err != nil {
		return err
	}
	cell.Rekeyer.Store(keys)
	defer cell.Rekeyer.Store(nil)
	upErr := cell.RunUpHook(ctx, job)
	failures, err := keys.Finish(ctx)
	if err != nil {
		return errors.Join(err, cell.Docker.StopAll(context.WithoutCancel(ctx), 0))
	}
	for _, failure := range failures {
		job.WarnIf(failure)
	}
	if upErr != nil && keys.FoundServer() { // An application may have started before its database was re-keyed.
		return cell.RunUpHook(ctx, job)
	}
	return upErr
}

// Rekey starts those of the containers that are databases, and no others, and gives their accounts the stand-ins.
func (p *Preparer) Rekey(ctx context.Context, job *progress.Job, cell *running.Cell, containers []string) error {
	keys, err := p.newRekeyer(cell)
	if err != nil {
		return err
	}
	for _, id := range keys.DataServices(ctx, containers) {
		if _, err := cell.Docker.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil {
			return err
		}
		keys.Rekey(ctx, id)
	}
	failures, err := keys.Finish(ctx)
	for _, failure := range failures {
		job.WarnIf(failure)
	}
	return err
}

// Credentials returns the known credentials of the repo's origin, each with its stand-in.
func (p *Preparer) Credentials() (credentials []rekey.Credential, _ error) {
	state, err := p.secrets.Load(p.record.GUID)
	for _, s := range state.StandIns {
		credentials = append(credentials, rekey.Credential{Key: s.Key + s.Name, Real: s.Real, StandIn: s.Value})
	}
	return credentials, err
}

func (p *Preparer) newRekeyer(cell *running.Cell) (*rekey.Rekeyer, error) {
	credentials, err := p.Credentials()
	config := rekey.Config{
		Docker: cell.Docker, Hold: cell.Process().Hold, Credentials: credentials,
		Folders: map[string]string{plan.DataRoot: p.image.Path(image.DataDir), plan.WorkingDir: p.image.Path(image.WorkingDir)},
	}
	return rekey.New(config), err
}

// A firstStart is the first start of a fork's application.
type firstStart struct {
	job  *progress.Job
	cell *running.Cell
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
func (f *firstStart) run(ctx context.Context, p *Preparer) (problems []error, err error) {
	if f.keys, err = p.newRekeyer(f.cell); err != nil {
		return nil, err
	}
	f.cell.Rekeyer.Store(f.keys) // For the containers that hooks start.
	defer f.cell.Rekeyer.Store(nil)
	f.began, f.plan = time.Now(), stack.Plan{Pace: stack.Eager, AfterStart: f.keys.Rekey}
	dir := p.image.Path(image.WorkingDir)
	files, _ := hooks.Find(ctx, dir) // The hook fails for that.
	hasHook := hooks.Fork.MayBeDefined(dir, files)
	if hasHook {
		f.plan.Grace = hookGrace
	}

	if err := f.start(ctx); err != nil {
		return nil, err
	}
	if _, err := f.keys.Finish(ctx); err != nil {
		return nil, err
	}
	if err := f.runForkHook(ctx); err != nil {
		return nil, err
	}
	// The up hook may have started an application before its database was re-keyed.
	if hasHook || len(f.ran) == 0 && f.keys.FoundServer() {
		if err := f.recover(ctx); err != nil {
			return nil, err
		}
	}
	if err := f.keys.RekeyStopped(ctx); err != nil {
		return nil, err
	}
	failures, err := f.keys.Finish(ctx)
	for _, failure := range failures {
		f.job.Warn(failure.Error())
	}
	return f.problems, err
}

func (f *firstStart) start(ctx context.Context) error {
	if len(f.ran) == 0 {
		f.up(ctx, f.plan.Grace)
		return context.Cause(ctx)
	}
	return f.job.Step("start containers", func() (err error) {
		var ids []string
		for _, c := range f.ran {
			ids = append(ids, c.ID)
		}
		f.plan.First = f.keys.DataServices(ctx, ids)
		f.problems, err = f.cell.Docker.Resume(ctx, f.ran, f.plan)
		return err
	})
}

func (f *firstStart) up(ctx context.Context, grace time.Duration) {
	err := f.cell.RunHook(ctx, f.job, hooks.Up)
	if f.upFailed = err != nil; !f.upFailed {
		err = f.awaitServices(ctx, grace)
	}
	f.problems = problemsOf(err)
}

func (f *firstStart) awaitServices(ctx context.Context, grace time.Duration) error {
	return f.job.Step("wait for health checks", func() error {
		return stack.WithinGrace(ctx, grace, func(ctx context.Context) error { return f.cell.Docker.WaitForServices(ctx, f.began) })
	})
}

// runForkHook gives a hook that failed while containers were still starting a second run, once they have.
func (f *firstStart) runForkHook(ctx context.Context) error {
	err := f.cell.RunHook(ctx, f.job, hooks.Fork)
	if _, failed := errors.AsType[*running.HookError](err); !failed || !slices.ContainsFunc(f.problems, stack.IsPending) {
		return err
	}
	f.job.Warnf("%v; it runs again when the containers have finished starting", err)
	if err := f.recover(ctx); err != nil {
		return err
	}
	return f.cell.RunHook(ctx, f.job, hooks.Fork)
}

// recover gives the containers that failed a second chance, and waits for all.
func (f *firstStart) recover(ctx context.Context) error {
	containers, plan := f.ran, f.plan
	err := f.job.Step("check containers", func() (err error) {
		if len(f.ran) == 0 {
			plan.Pace = stack.Patient // Compose goes by Docker's verdicts.
			if containers, err = f.cell.Docker.Services(ctx, f.began); err != nil {
				return err
			}
		}
		f.problems, err = f.cell.Docker.Recover(ctx, containers, f.problems, plan)
		return err
	})
	if err != nil || len(f.ran) > 0 || len(f.problems) > 0 {
		return err
	}
	if f.began = time.Now(); f.upFailed {
		f.up(ctx, 0)
	} else {
		f.problems = problemsOf(f.awaitServices(ctx, 0))
	}
	return context.Cause(ctx)
}

func problemsOf(err error) []error {
	if err == nil {
		return nil
	}
	return []error{err}
}
