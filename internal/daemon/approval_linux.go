package daemon

import (
	"context"
	"encoding/json"
	"slices"

	"bulkhead/internal/approval"
	"bulkhead/internal/audit"
	"bulkhead/policy"
)

// asViewer makes a handler of one of the store's commands.
func asViewer[Params, Result any](run func(context.Context, approval.Viewer, Params) (Result, error)) func(context.Context, *request, Params) (Result, error) {
	return func(ctx context.Context, r *request, params Params) (Result, error) {
		return run(ctx, approval.Viewer{Caller: audit.CallerOf(r.job.Caller), Admin: r.caller.IsAdmin(), Sees: r.sees}, params)
	}
}

// approve lifts the asks that a person has granted, and files a request for the rest.
func (d *daemon) approve(input repoInput, event audit.Event, decision policy.Decision) policy.Decision {
	if len(decision.Asks) == 0 {
		return decision
	}
	detail, err := json.Marshal(input.Params)
	if err != nil {
		return policy.Decision{Violations: []policy.Violation{policy.Failure(err)}, PolicyHash: decision.PolicyHash}
	}
	return d.approvals.Check(event, detail, decision)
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
