package proxy

import (
	"bulkhead/policy"
	"bulkhead/proxy/route"
)

// Observer is told the policy's own verdict on each input, from many goroutines. It must not keep the input.
type Observer func(subject string, input *Input, decision policy.Decision)

// decide judges the patched input, and shows the observer the one that the client asked for,
// which is what another policy would get. In audit mode a refusal passes, with its violations.
func (x *exchange) decide(asked, patched *Input) policy.Decision {
	decision := x.policy.Decide(x.ctx, patched)
	if x.config.Observe != nil {
		x.config.Observe(x.subject, asked, decision)
	}
	if x.config.AuditOnly {
		decision.Allowed, decision.Asks, decision.Violations = true, nil, decision.Violations[:min(len(decision.Violations), maxListed)]
	}
	return decision
}

// needsTarget holds for an observer and for a container's stream too: a policy that reads more may judge
// their input later, when the name has moved. An approval, too, is for the object and not for its name.
func (x *exchange) needsTarget() bool {
	r := x.request.Route
	judgedAgain := x.config.Observe != nil || r.Transfer != route.Plain && r.Resource == route.Container
	return judgedAgain || x.policy.ReadsFor(x.operation(), "target") || x.needsTouches() || x.policy.HasAsk() || x.runsAfterStart()
}

func (x *exchange) needsTouches() bool {
	return x.config.Observe != nil || x.policy.ReadsFor(x.operation(), "touches")
}
