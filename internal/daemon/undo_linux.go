package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
)

func describeCheckpoint(c catalog.Checkpoint) api.Checkpoint {
	return api.Checkpoint{ID: c.ID, Time: c.Time, Reason: c.Reason}
}

func checkpoint(ctx context.Context, r *request, p api.CheckpointParams) (api.Checkpoint, error) {
	taken, err := r.repo.Checkpoint(ctx, cmp.Or(p.Message, "asked for"))
	return describeCheckpoint(taken), err
}

func checkpoints(_ context.Context, r *request, _ api.Named) ([]api.Checkpoint, error) {
	listed := []api.Checkpoint{}
	for _, c := range slices.Backward(r.repo.Record().Checkpoints) {
		listed = append(listed, describeCheckpoint(c))
	}
	return listed, nil
}

func forget(ctx context.Context, r *request, p api.ForgetParams) (api.Checkpoint, error) {
	found, err := r.repo.FindCheckpoint(p.Checkpoint)
	if err != nil {
		return api.Checkpoint{}, err
	}
	if found.Cause == catalog.Start {
		return api.Checkpoint{}, api.Errorf(api.CodeUsage, "a starting point goes only with its repo").
			Try("Delete the repo", "bulkhead", "repo", "delete", "--name", p.Name)
	}
	return describeCheckpoint(found), r.repo.Forget(ctx, found.ID)
}

func reset(ctx context.Context, r *request, p api.ResetParams) (api.Reset, error) {
	if p.To == "" && r.repo.Record().Kind.IsGrand() {
		return api.Reset{}, api.Errorf(api.CodeUsage, "%s is a grand (production) repo: say with --to where it should go back to", p.Name).
			Try("See its checkpoints", "bulkhead", "repo", "checkpoints", "--name", p.Name)
	}
	to, err := r.repo.FindCheckpoint(resolveCheckpoint(r.repo, cmp.Or(p.To, forkctl.StartingPoint)))
	if err != nil {
		return api.Reset{}, err
	}
	replaced, err := r.repo.Reset(ctx, r.job, to.ID)
	if err != nil {
		return api.Reset{}, err
	}
	return api.Reset{Repo: r.inspect(ctx, r.repo), To: describeCheckpoint(to), Replaced: describeCheckpoint(replaced)}, nil
}

func resolveCheckpoint(repo *forkctl.Repo, name string) string {
	if good, found := catalog.LastGood(repo.Record().Checkpoints); found && name == api.LastGood {
		return good.ID
	}
	return name
}

func undelete(ctx context.Context, r *request, p api.UndeleteParams) (api.Restored, error) {
	repo, err := r.repo.Undelete(ctx, r.job, p.As, defaultTTL)
	if errors.Is(err, forkctl.ErrExists) {
		return api.Restored{}, api.Errorf(api.CodeExists, "%v", err).Try("Bring it back under another name",
			"bulkhead", "repo", "undelete", "--name", r.repo.Record().GUID, "--as", "restored-"+r.repo.Record().GUID[:8])
	}
	if err != nil {
		return api.Restored{}, err
	}
	restored := api.Restored{Repo: describe(repo)}
	if good, found := catalog.LastGood(repo.Record().Checkpoints); found {
		restored.LastGood = describeCheckpoint(good)
	}
	return restored, nil
}

func purge(ctx context.Context, r *request, p api.PurgeParams) (api.Deleted, error) {
	if name := r.repo.Name(); p.Confirm != name {
		return api.Deleted{}, api.Errorf(api.CodeUsage, "%s is not the name given to --confirm", name).
			Try("To destroy it for good", "bulkhead", "repo", "purge", "--name", p.Name, "--confirm", name)
	}
	return api.Deleted{Name: r.repo.Name()}, r.repo.Purge(ctx, r.job)
}

func renew(_ context.Context, r *request, p api.RenewParams) (api.Repo, error) {
	ttl, err := parseTTL(p.TTL)
	if err != nil {
		return api.Repo{}, err
	}
	if r.repo.Record().Kind.IsGrand() {
		return api.Repo{}, api.Errorf(api.CodeUsage, "%s is a grand, which never expires", p.Name).Try("Name a fork")
	}
	err = r.repo.Renew(ttl)
	return describe(r.repo), err
}

func resize(ctx context.Context, r *request, p api.ResizeParams) (api.Repo, error) {
	size, err := parseSize(p.Size)
	if err == nil {
		err = r.repo.Resize(ctx, r.job, size)
	}
	return describe(r.repo), err
}

// recordOwn records a change that the daemon makes because its time has come.
func (d *daemon) recordOwn(operation, repo string) error {
	return d.record(audit.Event{Caller: audit.Caller{Via: audit.ViaSchedule}, Repo: repo, Operation: operation, Verdict: audit.Allowed})
}
