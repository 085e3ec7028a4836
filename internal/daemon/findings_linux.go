package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/review"
	"bulkhead/forkctl/scrub"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

const maxListedFindings = 5000

func liftSecrets(ctx context.Context, r *request, p api.LiftParams) (api.Lifted, error) {
	lifted, err := r.repo.Secrets.Lift(ctx, r.job, review.Unquote(p.From), p.Key)
	if errors.Is(err, secretsfs.ErrBadSecret) {
		return api.Lifted{}, fault.Errorf(fault.Failed, "%v", err).Try("Look at the file in the repo's sandbox", "bulkhead", "term", "connect", "-r", p.Name)
	}
	result := api.Lifted{Name: p.Name, Keys: append([]string{}, lifted.Keys...), Recreated: lifted.Recreated, Remains: []api.Remnant{}}
	for _, remnant := range lifted.Remains {
		remnant.Place = review.Quote(remnant.Place)
		result.Remains = append(result.Remains, api.Remnant(remnant))
	}
	return result, err
}

func scanSecrets(ctx context.Context, r *request, p api.Named) (api.Findings, error) {
	r.Progress("look for credentials")
	report, err := r.repo.Preparer.Scan(ctx)
	if err != nil {
		return api.Findings{}, err
	}
	result := api.Findings{Name: p.Name, Findings: []api.Finding{}}
	for _, line := range report.NotRead {
		result.NotRead = append(result.NotRead, review.Quote(line))
	}
	// The open ones come first, so that they are the last to be left out.
	for _, isOpen := range []bool{true, false} {
		for _, f := range report.Findings {
			switch {
			case isOpen != (f.Status == scrub.Open):
				continue
			case len(result.Findings) == maxListedFindings:
				result.More++
			default:
				result.Findings = append(result.Findings, api.Finding{
					ID: f.ID, Rule: f.Rule, Status: string(f.Status), File: review.Quote(f.File), Line: f.Line, Revision: review.Quote(f.Revision),
					Container: review.Quote(f.Container), Image: review.Quote(f.Image), Variable: review.Quote(f.Name),
				})
			}
			if isOpen {
				result.Open++
			}
		}
	}
	return result, nil
}

func acceptFindings(ctx context.Context, r *request, p api.AcceptParams) (api.Findings, error) {
	showThem := []string{"bulkhead", "repo", "secret", "scan", "--name", p.Name}
	if len(p.ID) == 0 && !p.All && !p.Reset {
		return api.Findings{}, fault.Errorf(fault.Usage, "name the findings with --id, or use --all").Try("See their ids", showThem...)
	}
	r.Progress("look for credentials")
	report, err := r.repo.Preparer.Scan(ctx)
	if err != nil {
		return api.Findings{}, err
	}
	for _, id := range p.ID {
		if !slices.ContainsFunc(report.Findings, func(f scrub.Finding) bool { return f.ID == id }) {
			return api.Findings{}, fault.Errorf(fault.NotFound, "%s has no finding %q", p.Name, id).Try("See their ids", showThem...)
		}
	}
	var chosen []string
	for _, f := range report.Findings {
		if slices.Contains(p.ID, f.ID) || p.All && (f.Status == scrub.Open || f.Status == scrub.Accepted) {
			chosen = append(chosen, f.Fingerprint)
		}
	}
	if err := r.repo.Secrets.Accept(ctx, r.job, chosen, p.Reset); err != nil {
		return api.Findings{}, err
	}
	return scanSecrets(ctx, r, p.Named)
}

func maskFiles(ctx context.Context, r *request, p api.MaskParams) (api.Masks, error) {
	err := changeMasks(ctx, r, p)
	var state secretsfs.State
	var counts map[string]int
	if err == nil {
		state, err = r.repo.Secrets.Load()
	}
	if err == nil {
		counts, err = r.repo.Secrets.CountMasked(ctx, state.Masks)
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

func changeMasks(ctx context.Context, r *request, p api.MaskParams) error {
	if len(p.Path) == 0 && !p.KeepLogs && !p.DropLogs {
		return nil
	}
	var paths []string
	for _, path := range p.Path {
		paths = append(paths, review.Unquote(path))
	}
	var keepLogs *bool
	if p.KeepLogs || p.DropLogs {
		keepLogs = new(!p.DropLogs)
	}
	return r.repo.Secrets.Mask(ctx, r.job, paths, p.Remove, keepLogs)
}

// admitFork asks policy once more about an agent's fork, now with the findings that it would get.
func (d *daemon) admitFork(ctx context.Context, r *request, parent *forkctl.Repo, p api.ForkParams) func(int) error {
	if !r.caller.Agent && !p.ForAgent {
		return nil
	}
	return func(open int) error {
		if open == 0 {
			return nil
		}
		input := repoInput{Operation: api.RepoFork.Name, Caller: r.caller, Repo: factsOf(parent), Params: p}
		input.Repo.OpenFindings = open
		event := audit.Event{Caller: audit.CallerOf(r.job.Caller), Repo: p.Parent, Operation: input.Operation, Target: p.AuditTarget()}
		if _, refused := d.authorize(ctx, input, event, api.Reads, r.approvals...); refused != nil {
			return refused
		}
		return nil
	}
}

// withoutContents are the operations that give an agent nothing of a fork's files, and so start no scan.
var withoutContents = []string{api.RepoStatus.Name, api.RepoDelete.Name, api.RepoDown.Name, api.RepoRenew.Name, api.SecretScan.Name, api.SecretList.Name, api.SecretGet.Name}

// countOpenFindings is for an agent's call on a fork, and for anyone's that starts an agent in one.
func (d *daemon) countOpenFindings(ctx context.Context, input repoInput) (int, error) {
	if !input.Caller.Agent && input.Operation != api.AgentRun.Name || slices.Contains(withoutContents, input.Operation) {
		return 0, nil
	}
	repo, err := d.repos.Find(input.Repo.Name)
	if err != nil || repo.Record().Kind.IsGrand() {
		return 0, nil //nolint:nilerr // The call is on no repo, or will say that it is missing.
	}
	return repo.OpenFindings(ctx)
}

// standInsOf names the credentials that a fork has stand-ins for.
func standInsOf(repo *forkctl.Repo) (names, inherited []string) {
	state, _ := repo.Secrets.Load() // A locked host shows none.
	for _, entry := range state.StandIns {
		_, isSet := state.Secrets[entry.Key]
		switch name := review.Quote(entry.Name); {
		case name == "" || isSet:
		case entry.Inherited:
			inherited = append(inherited, name)
		case !entry.Chosen:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), inherited
}

// emptySecrets tells whoever made a fork which keys it lacks, and what to do about that.
func (r *request) emptySecrets(fork *forkctl.Repo) []string {
	state, err := fork.Secrets.Load()
	empty := state.Empty()
	if err != nil || len(empty) == 0 {
		return nil
	}
	r.Warn(fmt.Sprintf("these secrets are empty in %s: %s. "+
		"Set one there with `bulkhead repo secret set --name %[1]s --key %[3]s --value - --current ''`. "+
		"A person can give every new fork a stand-in with `bulkhead repo secret set --name %[4]s --key %[3]s --fork-stand-in`, or a test key with --fork-value",
		fork.Name(), strings.Join(empty, ", "), empty[0], r.repo.Name()))
	return empty
}
