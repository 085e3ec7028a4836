package daemon

import (
	"context"
	"net"
	"slices"
	"syscall"
	"time"

	"bulkhead/internal/api"
	"bulkhead/policy"
)

// lastingOperations go on for as long as their caller likes. Any other that has begun may finish.
var lastingOperations = []string{api.TermConnect.Name, api.TermAttach.Name, api.AgentRun.Name, api.RepoDocker.Name, api.RepoTunnel.Name, api.AuditLog.Name}

// follow cuts an allowed call when its approval or its share ends, its grand is closed, or a later policy refuses it.
func (d *daemon) follow(ctx context.Context, call judged, isOpen func() bool, cut func(error)) {
	ctx, stop := context.WithCancel(ctx)
	refuse := func(decision policy.Decision) {
		if ctx.Err() == nil && isOpen() {
			d.note(call.event.Judged(decision))
			cut(refusal(decision))
		}
		stop()
	}
	allows := func(rules *policy.Policy) bool {
		call.input.TimeNS = time.Now().UnixNano()
		decision := rules.Decide(ctx, call.input).Under(call.approvals, policy.SameRule)
		if !decision.Allowed {
			refuse(decision)
		}
		return decision.Allowed
	}
	current := func() *policy.Policy {
		if !isOpen() {
			stop()
			return nil
		}
		rules := d.policies.of(call.input.Repo.Name).repo
		if d.refreshAccess(&call.input.Repo) && !allows(rules) {
			return nil
		}
		return rules
	}
	holds := func(next *policy.Policy) bool {
		return next != nil && (next.Hash() == call.event.PolicyHash || allows(next))
	}
	policy.CutWhenEnded(ctx, call.approvals, refuse)
	// Begun from no policy at all, so that a reload since the verdict is not missed.
	new(policy.Policy).Follow(ctx, current, holds)
}

// refreshAccess brings the facts about who may enter a repo up to date, and reports whether that changed them.
func (d *daemon) refreshAccess(facts *repoFacts) (changed bool) {
	if repo, err := d.repos.Find(facts.Name); err == nil {
		sharedWith, closedFor := repo.Record().Owners().SharedWith, repo.ClosedFor()
		changed = !slices.Equal(sharedWith, facts.SharedWith) || closedFor != facts.ClosedFor
		facts.SharedWith, facts.ClosedFor = sharedWith, closedFor
	}
	return changed
}

// whileAllowed returns a context that ends when a lasting call is no longer allowed.
func (d *daemon) whileAllowed(ctx context.Context, call judged) (context.Context, func()) {
	isApprovedExport := call.input.Operation == api.RepoExport.Name && len(call.approvals) > 0
	if !slices.Contains(lastingOperations, call.input.Operation) && !isApprovedExport {
		return ctx, func() {}
	}
	ctx, cut := context.WithCancelCause(ctx)
	d.follow(ctx, call, func() bool { return true }, cut)
	return ctx, func() { cut(nil) }
}

// closeWhenRefused is for a connection to a repo's Docker socket, which the proxy owns and closes.
func (d *daemon) closeWhenRefused(conn net.Conn, call judged) {
	isOpen := func() bool {
		socket, ok := conn.(syscall.Conn)
		if !ok {
			return false
		}
		raw, err := socket.SyscallConn()
		return err == nil && raw.Control(func(uintptr) {}) == nil
	}
	d.follow(context.Background(), call, isOpen, func(error) { conn.Close() })
}
