package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/secretsfs"
)

const maxMasks = 1000

func liftSecrets(ctx context.Context, r *request, p api.LiftParams) (api.Lifted, error) {
	lifted, err := r.repo.Lift(ctx, r.job, review.Unquote(p.From), p.Key)
	if errors.Is(err, forkctl.ErrCannotLift) || errors.Is(err, secretsfs.ErrBadSecret) {
		return api.Lifted{}, api.Errorf(api.CodeFailed, "%v", err).Try("Look at the file in the repo's sandbox", "bulkhead", "term", "connect", "-r", p.Name)
	}
	result := api.Lifted{Name: p.Name, Keys: append([]string{}, lifted.Keys...), Recreated: lifted.Recreated, Remains: []api.Remnant{}}
	for _, remnant := range lifted.Remains {
		remnant.Place = review.Quote(remnant.Place)
		result.Remains = append(result.Remains, api.Remnant(remnant))
	}
	return result, err
}

func scanSecrets(ctx context.Context, r *request, p api.Named) (api.Findings, error) {
	findings, err := r.repo.Scan(ctx)
	result := api.Findings{Name: p.Name, Findings: []api.Finding{}}
	for _, f := range findings {
		result.Findings = append(result.Findings, api.Finding{
			ID: f.ID, Rule: f.Rule, Status: f.Status, File: review.Quote(f.File), Line: f.Line, Container: f.Container, Variable: review.Quote(f.Name),
		})
		if f.Status == forkctl.FindingOpen {
			result.Open++
		}
	}
	return result, err
}

func acceptFindings(ctx context.Context, r *request, p api.AcceptParams) (api.Findings, error) {
	showThem := []string{"bulkhead", "repo", "secret", "scan", "--name", p.Name}
	if len(p.ID) == 0 && !p.All && !p.Reset {
		return api.Findings{}, api.Errorf(api.CodeUsage, "name the findings with --id, or use --all").Try("See their ids", showThem...)
	}
	findings, err := r.repo.Scan(ctx)
	if err != nil {
		return api.Findings{}, err
	}
	for _, id := range p.ID {
		if !slices.ContainsFunc(findings, func(f forkctl.Finding) bool { return f.ID == id }) {
			return api.Findings{}, api.Errorf(api.CodeNotFound, "%s has no finding %q", p.Name, id).Try("See their ids", showThem...)
		}
	}
	chosen := slices.DeleteFunc(findings, func(f forkctl.Finding) bool {
		return !slices.Contains(p.ID, f.ID) && (!p.All || f.Status == forkctl.FindingMasked)
	})
	if err := r.repo.Accept(ctx, r.job, chosen, p.Reset); err != nil {
		return api.Findings{}, err
	}
	return scanSecrets(ctx, r, p.Named)
}

func maskFiles(ctx context.Context, r *request, p api.MaskParams) (api.Masks, error) {
	err := changeMasks(ctx, r, p)
	var state secretsfs.State
	var counts map[string]int
	if err == nil {
		state, err = r.repo.Secrets()
	}
	if err == nil {
		counts, err = r.repo.CountMasked(ctx, state.Masks)
	}
	if errors.Is(err, forkctl.ErrBadMask) {
		return api.Masks{}, api.Errorf(api.CodeUsage, "%v", err).Try("Give a path in the repo's folder, or volume:NAME/PATH, that passes no symlink out of it; * matches within one name")
	}
	result := api.Masks{Masks: []api.Mask{}, KeepLogs: state.KeepLogs}
	for _, mask := range state.Masks {
		result.Masks = append(result.Masks, api.Mask{Path: mask, Files: counts[mask]})
		if counts[mask] == 0 {
			r.Warn(fmt.Sprintf("%q names no file at present; a mask starts at the top of the repo's folder", mask))
		}
	}
	return result, err
}

func changeMasks(ctx context.Context, r *request, p api.MaskParams) (err error) {
	if len(p.Path) == 0 && !p.KeepLogs && !p.DropLogs {
		return nil
	}
	masks := make([]string, len(p.Path))
	for i, path := range p.Path {
		if masks[i], err = forkctl.CleanMask(review.Unquote(path)); err != nil {
			return err
		}
	}
	if !p.Remove {
		if _, err := r.repo.CountMasked(ctx, masks); err != nil { // It would fail every fork.
			return err
		}
	}
	return r.repo.ChangeSecretSettings(ctx, r.job, func(state *secretsfs.State) error {
		for _, mask := range masks {
			switch i := slices.Index(state.Masks, mask); {
			case p.Remove && i < 0:
				return api.Errorf(api.CodeNotFound, "%q is not on the list", mask).Try("See the list", "bulkhead", "repo", "secret", "mask", "--name", p.Name)
			case p.Remove:
				state.Masks = slices.Delete(state.Masks, i, i+1)
			case len(state.Masks) == maxMasks:
				return api.Errorf(api.CodeUsage, "a repo has at most %d masks", maxMasks).Try("Mask a folder, or use a glob")
			case i < 0:
				state.Masks = append(state.Masks, mask)
			}
		}
		state.KeepLogs = (state.KeepLogs || p.KeepLogs) && !p.DropLogs
		return nil
	})
}

// judgeFindings asks policy once more about an agent's fork of a grand, now with what a scan finds.
func (d *daemon) judgeFindings(ctx context.Context, r *request, p api.ForkParams) error {
	if !r.caller.Agent || !r.repo.Record().Kind.IsGrand() {
		return nil
	}
	r.Progress("scan for credentials")
	findings, err := scanSecrets(ctx, r, api.Named{})
	if err != nil || findings.Open == 0 {
		return err
	}
	input := repoInput{Operation: api.RepoFork.Name, Caller: r.caller, Repo: factsOf(r.repo), Params: p}
	input.Repo.OpenFindings = findings.Open
	event := audit.Event{Caller: audit.CallerOf(r.job.Caller), Repo: p.Parent, Operation: input.Operation, Target: p.AuditTarget()}
	if _, refused := d.authorize(ctx, input, event, api.Changes); refused != nil {
		return refused
	}
	return nil
}

// emptySecrets tells whoever made a fork which keys it lacks, and what to do about that.
func (r *request) emptySecrets(fork *forkctl.Repo) []string {
	state, err := fork.Secrets()
	empty := state.Empty()
	if err != nil || len(empty) == 0 {
		return nil
	}
	r.Warn(fmt.Sprintf("these secrets are empty in %s: %s. "+
		"Set one there with `bulkhead repo secret set --name %[1]s --key %[3]s --value - --current ''`. "+
		"A person can give every new fork one with `bulkhead repo secret set --name %[4]s --key %[3]s --fork-random`, or a test key with --fork-value",
		fork.Name(), strings.Join(empty, ", "), empty[0], r.repo.Name()))
	return empty
}
