package egress

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"bulkhead/policy"
)

const inputVersion = 1

// The operations, in the order in which they are judged.
const (
	opResolve = "resolve"
	opConnect = "connect"
	opRequest = "request"
)

// input is that of bulkhead.egress; rego/egress has its schema.
type input struct {
	Version   int    `json:"version"`
	Operation string `json:"operation"`
	TimeNS    int64  `json:"time_ns"`
	Repo      Repo   `json:"repo"`
	Host      string `json:"host"`
	Port      int    `json:"port"`
	Granted   bool   `json:"granted"`
	InCeiling bool   `json:"in_ceiling"`
	PullOnly  bool   `json:"pull_only"`
	Registry  bool   `json:"registry"`

	Address addressFacts `json:"address"`

	Method      string              `json:"method"`
	Path        string              `json:"path"`
	Query       map[string][]string `json:"query"`
	Credentials []string            `json:"credentials"`
	HasBody     bool                `json:"has_body"`
	BodyUnread  bool                `json:"body_unread"`
	Body        ast.Value           `json:"body"`

	// usesLogins says that the operator's registry logins apply.
	usesLogins bool
	// bodyText is for an approver, where no rule reads the body.
	bodyText string
}

type addressFacts struct {
	IP    string `json:"ip"`
	Class string `json:"class"`
	Named bool   `json:"named"`
}

// describe says what the fork's rules and ceiling make of a host and port.
func (g *Gateway) describe(operation string, to Rule) input {
	access, limits := g.fork.Access()
	granted, ceiling := g.host.Sets.grantOf(access, to), everything
	if limits.Ceiling != nil {
		ceiling = g.host.Sets.reachOfAll(limits.Ceiling, to)
	}
	return input{
		Version: inputVersion, Operation: operation, Repo: g.fork.Repo, Host: to.Host, Port: to.Port,
		Granted: granted.reach != nothing, InCeiling: ceiling != nothing,
		PullOnly: granted.reach == pulls || ceiling == pulls, Registry: g.host.Sets.isRegistry(to), usesLogins: granted.throughRegistries,
	}
}

func (g *Gateway) judge(in input) policy.Decision {
	if !g.fork.Open() {
		return refusal("not-ready", "nothing gets out while the fork is frozen, or until its hooks have succeeded")
	}
	in.TimeNS = time.Now().UnixNano()
	return g.host.Policy(g.fork.Repo).Decide(context.Background(), in)
}

// judgeName lets a name resolve if the fork may reach it on some port.
func (g *Gateway) judgeName(host string) policy.Decision {
	if !isName(host) {
		return refusal("not-a-name", "only full host names lead out of a fork")
	}
	access, limits := g.fork.Access()
	var best input
	for i, port := range g.host.Sets.portsOf(access, limits.Ceiling, host) {
		if in := g.describe(opResolve, Rule{host, port}); i == 0 || in.Granted && (in.InCeiling || !best.Granted) {
			best = in
		}
		if best.Granted && best.InCeiling {
			break
		}
	}
	best.Port = 0
	decision := g.judge(best)
	if len(decision.Asks) > 0 { // The name leads only to the gateway, and its connection is what asks.
		return policy.Decision{Allowed: true}
	}
	return decision
}

func (g *Gateway) describeAddress(to Rule, address netip.Addr) input {
	in, direct := g.describe(opConnect, to), g.describe(opConnect, Rule{address.String(), to.Port})
	in.Address = addressFacts{address.String(), g.host.classify(address), direct.Granted && direct.InCeiling}
	return in
}

// refusal is a decision that no policy can waive.
func refusal(rule, format string, args ...any) policy.Decision {
	return policy.Decision{Violations: []policy.Violation{{Rule: rule, Message: fmt.Sprintf(format, args...)}}}
}

// count adds a decision to the log, and returns its row.
func (g *Gateway) count(to Rule, decision policy.Decision) *Count {
	event := Count{Host: to.Host, Port: to.Port, Verdict: Allowed}
	if !decision.Allowed {
		event.Verdict, event.Rule, event.Reason = Blocked, decision.Violations[0].Rule, decision.Violations[0].Message
	}
	row, first := g.log.add(event)
	if first || decision.Request != "" || len(decision.Approvals) > 0 {
		_ = g.host.Audit(g.fork.Repo, Rule{row.Host, row.Port}, decision) // The fork's own log has it.
	}
	return row
}

func (g *Gateway) countFailure(to Rule, reason string) {
	g.log.add(Count{Host: to.Host, Port: to.Port, Verdict: Failed, Reason: reason})
}
