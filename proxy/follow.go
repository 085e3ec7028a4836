package proxy

import (
	"context"
	"maps"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/route"
)

// lookupTimeout bounds how long a silent daemon can keep a stream from being judged again.
const lookupTimeout = 10 * time.Second

// followPolicy cuts the connection if a later policy forbids this stream, until stop is called.
func (x *exchange) followPolicy() (stop func()) {
	if x.request.Route.Transfer == route.Plain {
		return func() {}
	}
	ctx, stop := context.WithCancel(x.ctx)
	input, request := *x.input, *x.request
	request.Params = maps.Clone(request.Params)
	unjudged := x.request.Route.Transfer == route.H2C && !x.judgesBuildKit()
	x.policy.Follow(ctx, x.config.Policy, func(next *policy.Policy) bool {
		var err error
		if next.ReadsFor(input.Operation, "target") && input.Target.ID == "" { // The old policy had no use for it.
			lookupCtx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			daemon := lookup.Daemon{Upstream: relay.NewUpstream(lookupCtx, x.config.Dial), Version: request.Version}
			input.Target, err = lookup.Target(&request, daemon.Find)
		}
		input.TimeNS = time.Now().UnixNano()
		var decision policy.Decision
		if err == nil {
			decision = next.Decide(ctx, &input)
		} else {
			decision = policy.Decision{Violations: []policy.Violation{policy.Failure(err)}, PolicyHash: next.Hash()}
		}
		if decision.Allowed && unjudged && hasBuildRules(next) {
			decision = policy.Decision{PolicyHash: next.Hash(), Violations: []policy.Violation{{
				Rule: "build-feature", Message: "the connection to BuildKit is older than the policy's rules about builds",
			}}}
		}
		if decision.Allowed || ctx.Err() != nil {
			return true
		}
		decision.Allowed = x.config.AuditOnly
		if err := x.record(decision); err != nil {
			x.config.Log.Error("record a stream that was cut", "error", err)
		}
		if !decision.Allowed {
			x.cut()
		}
		return decision.Allowed
	})
	return stop
}
