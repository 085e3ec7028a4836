package daemon

import (
	"context"
	"net"
	"slices"
	"syscall"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/policy"
)

// lastingOperations go on for as long as their caller likes. Any other that has begun may finish.
var lastingOperations = []string{api.TermConnect.Name, api.AgentRun.Name, api.RepoDocker.Name, api.RepoTunnel.Name, api.AuditLog.Name}

// follow judges an allowed call again under each later policy, and cuts it if one refuses.
func (d *daemon) follow(ctx context.Context, input repoInput, event audit.Event, isOpen func() bool, cut func(error)) {
	input.Version = inputVersion
	current := func() *policy.Policy {
		if !isOpen() {
			return nil
		}
		return d.policies.of(input.Repo.Name).repo
	}
	holds := func(next *policy.Policy) bool {
		if next == nil {
			return false
		}
		if next.Hash() == event.PolicyHash {
			return true
		}
		decision := next.Decide(ctx, input)
		if !decision.Allowed && ctx.Err() == nil {
			d.note(event.Judged(decision))
			cut(refusal(decision))
		}
		return decision.Allowed
	}
	// Begun from no policy at all, so that a reload since the verdict is not missed.
	new(policy.Policy).Follow(ctx, current, holds)
}

// whileAllowed returns a context that ends if a new policy refuses a lasting call.
func (d *daemon) whileAllowed(ctx context.Context, input repoInput, event audit.Event) (context.Context, func()) {
	if !slices.Contains(lastingOperations, input.Operation) {
		return ctx, func() {}
	}
	ctx, cut := context.WithCancelCause(ctx)
	d.follow(ctx, input, event, func() bool { return true }, cut)
	return ctx, func() { cut(nil) }
}

// closeWhenRefused is for a connection to a repo's Docker socket, which the proxy owns and closes.
func (d *daemon) closeWhenRefused(conn net.Conn, input repoInput, event audit.Event) {
	isOpen := func() bool {
		socket, ok := conn.(syscall.Conn)
		if !ok {
			return false
		}
		raw, err := socket.SyscallConn()
		return err == nil && raw.Control(func(uintptr) {}) == nil
	}
	d.follow(context.Background(), input, event, isOpen, func(error) { conn.Close() })
}
