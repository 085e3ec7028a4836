package daemon

import (
	"context"
	"errors"
	"path"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/fault"
	"bulkhead/isolate/plan"
)

func (d *daemon) apply(ctx context.Context, r *request, p api.ApplyParams) (api.Applied, error) {
	parent, err := r.repo.Parent()
	if err != nil {
		return api.Applied{}, err
	}
	// Policy has judged the call on the fork alone.
	if !parent.Record().Kind.IsGrand() && !r.mayUseDocker(ctx, parent) {
		return api.Applied{}, fault.Errorf(fault.Denied, "%s is not yours to change", parent.Name()).Try("Ask its owner to share it, or to apply your fork")
	}
	if parent.Record().Kind == catalog.Mirror && !p.Rehearse {
		return api.Applied{}, fault.Errorf(fault.Usage, "%s is a mirror, which its next refresh would overwrite", parent.Name()).
			Try("Take the changes to the git checkout that production is deployed from", "bulkhead", "repo", "fetch", "--name", p.Name)
	}
	if p.Keep && !p.Rehearse {
		return api.Applied{}, fault.Errorf(fault.Usage, "--keep is about a rehearsal").Try("Add --rehearse, or leave out --keep")
	}
	options := forkctl.ApplyOptions{Digest: p.Digest}
	for _, name := range p.Path {
		if name == "" { // An unset variable must not stand for everything.
			return api.Applied{}, fault.Errorf(fault.Usage, "a path is empty").Try("Name the whole folder as .")
		}
		options.Paths = append(options.Paths, path.Clean(strings.TrimPrefix(review.Unquote(name), plan.WorkingDir+"/")))
	}
	if p.Rehearse {
		options.Admit = d.admitFork(ctx, r, parent, api.ForkParams{Parent: parent.Name(), Tag: "rehearsal"})
		return rehearse(ctx, r, parent, options, p.Keep)
	}
	// The call is on record under the fork's name, but it is the parent that changes.
	event := audit.Event{
		Caller: audit.CallerOf(r.job.Caller), Repo: parent.Name(), Operation: api.RepoApply.Name,
		Target: p.Name + " " + p.Digest, Verdict: audit.Allowed, Production: true, Approvals: audit.ApprovalsOf(r.approvals),
	}
	if err := d.record(event); err != nil {
		return api.Applied{}, err
	}
	applied, err := r.repo.Review.Apply(ctx, r.job, parent, options)
	if err != nil {
		failure := explain(err, p.Name)
		if errors.Is(err, review.ErrHalfApplied) {
			failure = fault.Errorf(fault.Failed, "the apply was given up: %s", failure.Message).Try("Go back to before the apply", "bulkhead", "repo", "reset", "--name", parent.Name(), "--to", applied.Checkpoint.ID)
		}
		event.Verdict, event.Error = audit.Failed, string(failure.Code)
		d.note(event)
		return api.Applied{}, failure
	}
	described := describeApplied(r.repo, parent, applied)
	described.Checkpoint = describeCheckpoint(applied.Checkpoint)
	return described, nil
}

func rehearse(ctx context.Context, r *request, parent *forkctl.Repo, options forkctl.ApplyOptions, keep bool) (api.Applied, error) {
	rehearsal, applied, err := r.repo.Review.Rehearse(ctx, r.job, parent, options)
	switch {
	case rehearsal == nil:
		return api.Applied{}, err
	case err != nil && ctx.Err() == nil:
		failure := explain(err, rehearsal.Name())
		failure.Message = "the rehearsal failed, and " + parent.Name() + " is unchanged: " + failure.Message
		return api.Applied{}, failure.Try("Its fork is kept for a day; remove it sooner", "bulkhead", "repo", "delete", "--name", rehearsal.Name())
	}
	described := describeApplied(r.repo, parent, applied)
	described.Rehearsed = true
	if keep && err == nil {
		described.Rehearsal = rehearsal.Name()
		return described, nil
	}
	return described, errors.Join(err, rehearsal.Purge(context.WithoutCancel(ctx), r.job))
}

func describeApplied(fork, parent *forkctl.Repo, applied forkctl.Applied) api.Applied {
	list := func(changes []review.Change) []api.FileChange {
		described := []api.FileChange{}
		for i, c := range changes {
			if !goesWithoutSaying(changes[i:]) {
				described = append(described, describeFile(c))
			}
		}
		return described
	}
	return api.Applied{Name: fork.Name(), Parent: parent.Name(), Carried: list(applied.Carried), Held: list(applied.Held)}
}
