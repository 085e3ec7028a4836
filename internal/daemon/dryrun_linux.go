package daemon

import (
	"context"
	"strings"
	"time"

	"bulkhead/egress"
	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/policy"
)

// DryRun is a control call that is only judged, with no daemon. Its repo belongs to the caller, and has no default egress.
type DryRun struct {
	Caller    caller.Identity
	Operation string
	Params    any
	// KindOf says what kind of repo has a name.
	KindOf func(name string) string
	At     time.Time
}

// Judge returns the call's repo, and what p makes of the call.
func (r DryRun) Judge(ctx context.Context, p *policy.Policy) (repo string, _ policy.Decision) {
	call := &api.Call{Request: api.Request{Operation: r.Operation}}
	identity, params := narrow(r.Caller, call, r.Params)
	input := repoInput{Version: inputVersion, Operation: r.Operation, Caller: identity, Params: params, TimeNS: r.At.UnixNano()}
	switch subject := params.(type) {
	case api.Subject:
		repo = subject.SubjectName()
	case api.OptionalSubject:
		repo = subject.OptionalName()
	case api.DeletedSubject:
		repo = subject.DeletedName()
	}
	if repo != "" {
		input.Repo = repoFacts{Name: repo, Kind: r.KindOf(repo), Parent: repo[:max(0, strings.LastIndex(repo, ":"))], CreatedBy: identity.UID}
	}
	sets, _ := egress.NewSets(nil, nil) // Only added sets can fail.
	input.Egress = (&daemon{egress: &egress.Host{Sets: sets}}).egressFactsOf(r.Operation, nil, params)
	return repo, p.Decide(ctx, input)
}
