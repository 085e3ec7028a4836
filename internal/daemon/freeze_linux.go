package daemon

import (
	"context"
	"errors"
	"slices"

	"bulkhead/forkctl/freeze"
	"bulkhead/internal/api"
	"bulkhead/policy"
	"bulkhead/proxy"
)

var agentsFrozen = policy.Decision{Violations: []policy.Violation{{
	Rule: "frozen", Message: "an administrator has frozen agents here", Hint: "Stop, and tell the user. Only a person can end it, with `bulkhead thaw`",
}}}

func (d *daemon) freeze(_ context.Context, _ *request, p api.FreezeParams) (api.Frozen, error) {
	if _, err := d.repos.Find(p.Name); err != nil && p.Name != freeze.All {
		return api.Frozen{}, err
	}
	err := d.repos.Freeze(p.Name)
	return d.frozen(), err
}

func (d *daemon) thaw(_ context.Context, r *request, p api.FreezeParams) (api.Frozen, error) {
	if r.caller.Agent { // Whatever the policy allows.
		return api.Frozen{}, refusal(agentsFrozen)
	}
	err := d.repos.Thaw(p.Name)
	return d.frozen(), err
}

func (d *daemon) frozen() api.Frozen {
	scopes := d.freezes.Scopes()
	all := slices.Contains(scopes, freeze.All)
	return api.Frozen{All: all, Repos: append([]string{}, slices.DeleteFunc(scopes, func(scope string) bool { return scope == freeze.All })...)}
}

// warnAboutFreeze names the frozen repos that the caller may know of.
func (d *daemon) warnAboutFreeze(r *request) {
	for _, scope := range d.freezes.Scopes() {
		if scope == freeze.All {
			r.Warn("all agents are frozen, until `bulkhead thaw`")
		} else if r.sees(scope) {
			r.Warn("agents are frozen in " + scope + ", until `bulkhead thaw`")
		}
	}
}

// untilFrozen returns a context that ends when a freeze covers an agent's call. The call that runs an agent
// goes on, since it is its user's terminal, and the agent is only suspended.
func (d *daemon) untilFrozen(ctx context.Context, call judged) (context.Context, func()) {
	if !call.input.Caller.Agent || call.input.Operation == api.AgentRun.Name {
		return ctx, func() {}
	}
	ctx, cut := context.WithCancelCause(ctx)
	stop := d.freezes.Watch(call.input.Repo.Name, func() { cut(refusal(agentsFrozen)) })
	return ctx, func() { stop(); cut(nil) }
}

// watchForFreeze is untilFrozen for a connection to a repo's Docker.
func (d *daemon) watchForFreeze(repo string, who proxy.Caller, cut func()) (stop func(), _ error) {
	switch {
	case !who.Agent:
		return func() {}, nil
	case d.freezes.Covers(repo):
		return nil, errors.New(refusal(agentsFrozen).Sentence())
	}
	return d.freezes.Watch(repo, cut), nil
}
