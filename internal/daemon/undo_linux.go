package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/retention"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/fault"
)

func describeCheckpoint(c catalog.Checkpoint) api.Checkpoint {
	described := api.Checkpoint{ID: c.ID, Time: c.Time, Reason: c.Reason}
	if c.Removed != nil && !c.Removed.Files {
		described.Removed = removedText(*c.Removed)
	}
	return described
}

func removedText(removed catalog.Removed) string {
	var parts []string
	if removed.Container != "" {
		parts = append(parts, "container "+removed.Container)
	}
	for _, name := range removed.Volumes {
		parts = append(parts, "volume "+name)
	}
	if more := removed.VolumeCount - len(removed.Volumes); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more volumes", more))
	}
	return cmp.Or(strings.Join(parts, ", "), "no data")
}

func takeCheckpoint(ctx context.Context, r *request, p api.CheckpointParams) (api.Checkpoint, error) {
	taken, err := r.repo.Checkpoints.TakeManual(ctx, cmp.Or(p.Message, "asked for"))
	return describeCheckpoint(taken), err
}

func checkpoints(ctx context.Context, r *request, _ api.Named) ([]api.Checkpoint, error) {
	all, listed := r.repo.Record().Checkpoints, []api.Checkpoint{}
	r.Progress("measure what each checkpoint holds")
	held := r.repo.Checkpoints.Held(ctx, all)
	for _, c := range slices.Backward(all) {
		described := describeCheckpoint(c)
		if bytes, measured := held[c.ID]; measured {
			described.Holds = &bytes
		}
		listed = append(listed, described)
	}
	r.warnAboutSpace(r.repo.Shortage(), r.repo)
	return listed, nil
}

func forget(ctx context.Context, r *request, p api.ForgetParams) (api.Checkpoint, error) {
	found, err := r.repo.Checkpoints.Forget(ctx, p.Checkpoint)
	return describeCheckpoint(found), err
}

func reset(ctx context.Context, r *request, p api.ResetParams) (api.Reset, error) {
	if p.To == "" && r.repo.Record().Kind.IsGrand() {
		return api.Reset{}, fault.Errorf(fault.Usage, "%s is a grand (production) repo: say with --to where it should go back to", p.Name).
			Try("See its checkpoints", "bulkhead", "repo", "checkpoints", "--name", p.Name)
	}
	choice := forkctl.SecretChoice{Current: p.Secrets == api.SecretsCurrent, Checkpoint: p.Secrets == api.SecretsCheckpoint, Restore: p.RestoreSecret}
	if p.Secrets != "" && !choice.Current && (!choice.Checkpoint || len(choice.Restore) > 0) {
		return api.Reset{}, fault.Errorf(fault.Usage, "--secrets takes current, or checkpoint without --restore-secret").Try("Leave it out to see which secrets differ")
	}
	id, err := resolveCheckpoint(r.repo, cmp.Or(p.To, checkpoint.StartingPoint))
	if err != nil {
		return api.Reset{}, err
	}
	to, err := r.repo.Checkpoints.Find(id)
	if err != nil {
		return api.Reset{}, err
	}
	replaced, err := r.repo.Reset(ctx, r.job, to.ID, choice)
	if err != nil {
		return api.Reset{}, explainReset(err, p.Name, to.ID, replaced.ID)
	}
	return api.Reset{Repo: r.inspect(context.WithoutCancel(ctx), r.repo), To: describeCheckpoint(to), Replaced: describeCheckpoint(replaced)}, nil
}

func explainReset(err error, repo, to, replaced string) error {
	command := func(to string, flags ...string) []string {
		return append([]string{"bulkhead", "repo", "reset", "--name", repo, "--to", to}, flags...)
	}
	if differ, ok := errors.AsType[*forkctl.SecretsDifferError](err); ok {
		return fault.Errorf(fault.Usage, "%v", err).
			Try("Keep the current values", command(to, "--secrets", api.SecretsCurrent)...).
			Try("Or go back to the checkpoint's, even those that were rotated", command(to, "--secrets", api.SecretsCheckpoint)...).
			Try("Or only for some, such as a database's password", command(to, "--restore-secret", differ.Keys[0])...)
	}
	if _, ok := errors.AsType[*forkctl.NotUpError](err); ok && replaced != "" {
		return explain(err, repo).Try("Or undo the reset", command(replaced)...)
	}
	return err
}

func resolveCheckpoint(repo *forkctl.Repo, name string) (id string, _ error) {
	if name != api.LastGood {
		return name, nil
	}
	good, err := repo.Checkpoints.LastGood()
	doubt, unclear := errors.AsType[*retention.LastGoodError](err)
	if !unclear {
		return good.ID, err
	}
	const maxListed = 10
	refusal := fault.Errorf(fault.NotFound, "%v", err)
	for _, incident := range doubt.Incidents[:min(len(doubt.Incidents), maxListed)] {
		var calls []string
		for _, c := range incident[:min(len(incident), maxListed)] {
			if removed := describeCheckpoint(c).Removed; removed != "" {
				calls = append(calls, "before the removal of "+removed)
			} else {
				calls = append(calls, c.Reason)
			}
		}
		point := incident.Point()
		refusal.Try(fmt.Sprintf("Go back to %s, %s", point.Time.Format("2006-01-02 15:04:05 MST"), strings.Join(calls, ", and ")),
			"bulkhead", "repo", "reset", "--name", repo.Name(), "--to", point.ID)
	}
	return "", refusal.Try("See every checkpoint", "bulkhead", "repo", "checkpoints", "--name", repo.Name())
}

func undelete(ctx context.Context, r *request, p api.UndeleteParams) (api.Restored, error) {
	repo, err := r.repo.Undelete(ctx, r.job, p.As, defaultTTL)
	if errors.Is(err, forkctl.ErrExists) {
		return api.Restored{}, fault.Errorf(fault.Exists, "%v", err).Try("Bring it back under another name",
			"bulkhead", "repo", "undelete", "--name", r.repo.Record().GUID, "--as", "restored-"+r.repo.Record().GUID[:8])
	}
	if err != nil {
		return api.Restored{}, err
	}
	restored := api.Restored{Repo: describe(repo)}
	if good, err := repo.Checkpoints.LastGood(); err == nil {
		restored.LastGood = describeCheckpoint(good)
	}
	return restored, nil
}

func purge(ctx context.Context, r *request, p api.PurgeParams) (api.Deleted, error) {
	if name := r.repo.Name(); p.Confirm != name {
		return api.Deleted{}, fault.Errorf(fault.Usage, "%s is not the name given to --confirm", name).
			Try("To destroy it for good", "bulkhead", "repo", "purge", "--name", p.Name, "--confirm", name)
	}
	return api.Deleted{Name: r.repo.Name()}, r.repo.Purge(ctx, r.job)
}

func renew(_ context.Context, r *request, p api.RenewParams) (api.Repo, error) {
	ttl, err := parseTTL(p.TTL)
	if err != nil {
		return api.Repo{}, err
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

// Audit records a change that the daemon makes because its time has come.
func (d *daemon) Audit(operation, repo, target string) error {
	return d.record(audit.Event{Caller: audit.Caller{Via: audit.ViaSchedule}, Repo: repo, Operation: operation, Target: target, Verdict: audit.Allowed})
}
