package daemon

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"bulkhead/internal/approval"
	"bulkhead/internal/audit"
	"bulkhead/policy"
)

// asViewer makes a handler of one of the store's commands.
func asViewer[Params, Result any](run func(context.Context, approval.Viewer, Params) (Result, error)) func(context.Context, *request, Params) (Result, error) {
	return func(ctx context.Context, r *request, params Params) (Result, error) {
		// A limited key lists a grand only to fork it.
		sees := func(repo string) bool { return r.sees(repo) && (!r.caller.LimitedKey || strings.Contains(repo, ":")) }
		return run(ctx, approval.Viewer{Caller: audit.CallerOf(r.job.Caller), Admin: r.caller.IsAdmin(), Sees: sees}, params)
	}
}

// approve lifts the asks that a person has granted, and files a request for the rest.
func (d *daemon) approve(input repoInput, event audit.Event, decision policy.Decision) policy.Decision {
	if len(decision.Asks) == 0 {
		return decision
	}
	shown := input.Params
	if input.Operation == useDocker {
		shown = "a connection to Docker, which can carry any number of calls"
	}
	detail, err := json.Marshal(shown)
	if err != nil {
		return policy.Decision{Violations: []policy.Violation{policy.Failure(err)}, PolicyHash: decision.PolicyHash}
	}
	return d.approvals.Check(event, detail, decision)
}

// repoOfRequest is approval.Config's Repo. It finds none while the daemon starts.
func (d *daemon) repoOfRequest(name string) (guid string, creator uint32) {
	if repos := d.opened.Load(); repos != nil {
		if repo, err := repos.Find(name); err == nil {
			return repo.Record().GUID, repo.Record().CreatedBy
		}
	}
	return "", 0
}

// remedies returns a refusal's hints, and then what to do about its request.
func remedies(decision policy.Decision) (hints []string) {
	for _, violation := range decision.Violations {
		if violation.Hint != "" {
			hints = append(hints, violation.Hint)
		}
	}
	return slices.Concat(hints, decision.Remedies)
}
