package daemon

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
	"bulkhead/policy"
)

// agentSigns are those of one policy, which never changes its mind about them.
type agentSigns struct {
	caller.Signs
	of *policy.Policy
}

type signsCache = atomic.Pointer[agentSigns]

// identify says who is on a socket of the host.
func (d *daemon) identify(conn net.Conn) (caller.Identity, error) {
	return d.identifyWith(func(signs caller.Signs) (caller.Identity, error) { return caller.Identify(conn, signs) })
}

// identifyWith gives identify the signs of agents that the policy lists.
func (d *daemon) identifyWith(identify func(caller.Signs) (caller.Identity, error)) (caller.Identity, error) {
	current, signs := d.policies.of("").repo, d.signs.Load()
	if signs == nil || signs.of != current {
		signs = &agentSigns{of: current}
		if err := current.Document(context.Background(), policy.Repo, "agent_signs", &signs.Signs); err != nil {
			slog.Error("read the signs of agents from the policy", "error", err)
			identity, err := identify(caller.Signs{})
			return identity.AsAgent("a policy whose agent_signs cannot be read; see the daemon's log"), err
		}
		d.signs.Store(signs)
	}
	return identify(signs.Signs)
}

// serve answers the one call on conn.
func (d *daemon) serve(ctx context.Context, conn net.Conn, identity caller.Identity) {
	var signs caller.Signs
	if known := d.signs.Load(); known != nil {
		signs = known.Signs
	}
	// An error here is a client that never made a call.
	_ = api.Serve(ctx, conn, signs, func(ctx context.Context, call *api.Call) (any, *fault.Error) {
		for _, claim := range call.Claims {
			identity = identity.Narrowed(claim)
		}
		result, failure := d.dispatch(ctx, identity, call)
		if failure != nil && (identity.Agent || call.Agent) {
			failure = withoutSudo(failure)
		}
		return result, failure
	})
}

// withoutSudo is for agents, which do what a remedy says. It covers the hints of an operator's own policy too.
func withoutSudo(failure *fault.Error) *fault.Error {
	reworded := *failure
	reworded.Next.Options = slices.DeleteFunc(slices.Clone(failure.Next.Options), func(option fault.Option) bool {
		return mentionsSudo().MatchString(option.String())
	})
	if len(reworded.Next.Options) < len(failure.Next.Options) {
		reworded.Try("Tell the user, who may be able to do this in a terminal of their own")
	}
	return &reworded
}

var mentionsSudo = lazy.Regexp(`(^|\s)sudo\b`)

// narrow settles, before policy is asked, who a call counts as and what it asks for.
func narrow(identity caller.Identity, call *api.Call, params any) (caller.Identity, any) {
	if call.Operation == api.AgentRun.Name {
		identity = identity.AsAgent("bulkhead agent")
	}
	if call.Agent {
		identity = identity.AsAgent("declared by its client")
	}
	if create, ok := params.(api.CreateParams); ok && identity.Agent && !create.Scratch {
		call.Warn("an agent's repo is a scratch repo, which is treated as a fork; only a person can make a grand (production) one")
		create.Scratch = true
		params = create
	}
	return identity, params
}

// noteVisitor marks a fork before a member other than its creator can put anything in it.
func noteVisitor(repo *forkctl.Repo, identity caller.Identity, operation api.Info) error {
	if repo == nil || operation.Name == api.RepoFork.Name || operation.Effect == api.Reads && operation.Name != api.RepoDocker.Name {
		return nil
	}
	if record := repo.Record(); identity.IsAdmin() || record.Kind.IsGrand() ||
		record.CreatedBy == identity.UID && (!identity.LimitedKey || identity.Key == record.Owners().Key) {
		return nil
	}
	return repo.Entry.MakeShared()
}
