package proxy

import (
	"context"
	"maps"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// lookupTimeout bounds how long a silent daemon can keep a stream from being judged again.
const lookupTimeout = 10 * time.Second

// followPolicy cuts the connection if a later policy forbids this stream or its approval ends, until stop is called.
func (x *exchange) followPolicy() (stop func()) {
	if x.request.Route.Transfer == route.Plain {
		return func() {}
	}
	ctx, stop := context.WithCancel(x.ctx)
	input, request := *x.input, *x.request
	request.Params = maps.Clone(request.Params)
	unjudged := x.request.Route.Transfer == route.H2C && !x.judgesBuildKit()
	policy.CutWhenEnded(ctx, x.decision.Approvals, x.end)
	x.policy.Follow(ctx, x.config.Policy, func(next *policy.Policy) bool {
		err := x.lookUpFor(ctx, next, &request, &input)
		input.TimeNS = time.Now().UnixNano()
		var decision policy.Decision
		if err == nil {
			decision = next.Decide(ctx, &input).Under(x.decision.Approvals, policy.SameRule)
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
		x.end(decision)
		return decision.Allowed
	})
	return stop
}

// lookUpFor adds to the input what the next policy reads and the old one had no use for.
func (x *exchange) lookUpFor(ctx context.Context, next *policy.Policy, r *request.Request, input *Input) (err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	daemon := lookup.Daemon{Upstream: relay.NewUpstream(ctx, x.config.Dial), Version: r.Version}
	readsTouches := next.ReadsFor(input.Operation, "touches")
	if input.Target.ID == "" && (readsTouches || next.ReadsFor(input.Operation, "target")) {
		input.Target, err = lookup.Target(r, daemon.Find)
	}
	if err == nil && readsTouches && input.Touches == nil {
		input.Touches, err = daemon.Touches(r, input.Target, input.Mounts, daemon.Find)
	}
	return err
}

// end records the verdict on an open stream, and cuts it if that is a refusal.
func (x *exchange) end(decision policy.Decision) {
	if err := x.record(decision); err != nil {
		x.config.Log.Error("record a stream that was cut", "error", err)
	}
	if !decision.Allowed {
		x.cut()
	}
}
