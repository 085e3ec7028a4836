package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// The rule names of refusals that no deny rule made.
const (
	RuleNotAllowed = "not-allowed"
	RuleError      = "policy-error"
	// RuleCustom names a denial that was given as a bare string.
	RuleCustom = "custom"
)

// Decision is a verdict with its reasons. The zero value refuses.
type Decision struct {
	Allowed bool `json:"allowed"`
	// Violations holds at least one entry when the call is refused.
	Violations []Violation `json:"violations,omitempty"`
	Waived     []Violation `json:"waived,omitempty"`
	// Trial holds what rules on trial would have refused the call for.
	Trial      []Violation `json:"trial,omitempty"`
	PolicyHash string      `json:"policy_hash"`
	// Redact names what must be hidden from the caller in the answer.
	Redact []string `json:"redact,omitempty"`

	// Asks is set only if nothing else refuses the call. Violations then holds the same.
	Asks []Ask `json:"asks,omitempty"`
	// Approvals are the grants that have lifted asks.
	Approvals []Approval `json:"approvals,omitempty"`
	// Request is the id of the request for approval, and Remedies say what to do about it. Each may end in ": COMMAND".
	Request  string   `json:"request,omitempty"`
	Remedies []string `json:"remedies,omitempty"`
}

// Notable reports whether the audit log should have the decision even if the call changes nothing.
func (d Decision) Notable() bool {
	return len(d.Violations)+len(d.Waived)+len(d.Trial)+len(d.Approvals) > 0
}

// Violation is one broken rule.
type Violation struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// Decide judges input, which is an ast.Value or anything that Value converts.
func (p *Policy) Decide(ctx context.Context, input any) Decision {
	began := time.Now()
	decision, err := p.decide(ctx, input)
	if err != nil {
		decision = Decision{Violations: []Violation{Failure(err)}}
	}
	decision.PolicyHash = p.Hash()
	if p != nil && p.observe != nil {
		p.observe(decision, time.Since(began))
	}
	if p != nil && p.log != nil {
		value, _ := Value(input) // If that fails, the decision says so.
		p.log(ctx, value, decision)
	}
	return decision
}

// Failure is the violation that stands for a policy that could not be evaluated.
func Failure(err error) Violation {
	return Violation{RuleError, "the policy failed: " + err.Error(), "ask the operator to fix the policy"}
}

func (p *Policy) decide(ctx context.Context, input any) (Decision, error) {
	if p == nil {
		return Decision{}, errors.New("none is loaded")
	}
	deadline := time.Now().Add(Timeout)
	d, err := p.verdictOn(ctx, input, deadline)
	if err != nil {
		return d, err
	}
	if p.authz != nil {
		if err := p.askAuthz(ctx, input, deadline, &d); err != nil {
			return d, err
		}
	}
	if d.Allowed && len(d.Violations)+len(d.Asks) == 0 {
		return d, nil
	}
	value, err := p.view(input)
	if err != nil {
		return d, err
	}
	answers, err := p.eval(ctx, p.excuses, value, deadline)
	if err != nil {
		return d, err
	}
	err = d.applyWaivers(answers)
	return d, err
}

func (p *Policy) evalVerdict(ctx context.Context, input any, selected *selection, deadline time.Time) (d Decision, _ error) {
	value, err := valueOf(input, selected)
	if err != nil {
		return d, err
	}
	answers, err := p.eval(ctx, p.verdict, value, deadline)
	for _, a := range answers {
		if err := d.add(a); err != nil {
			return d, err
		}
	}
	return d, err
}

func (d *Decision) add(a answer) error {
	switch a.rule {
	case "allow":
		allow, ok := a.value.(ast.Boolean)
		if !ok {
			return fmt.Errorf("allow must be a boolean, not %s", ast.ValueName(a.value))
		}
		d.Allowed = d.Allowed || bool(allow)
		return nil
	case "redact":
		names, err := a.names()
		d.Redact = append(d.Redact, names...)
		return err
	}
	members, err := a.members()
	for _, member := range members {
		if err := d.addMember(a.rule, member.Value); err != nil {
			return err
		}
	}
	return err
}

func (d *Decision) addMember(rule string, member ast.Value) error {
	if rule == "ask" {
		ask, err := toAsk(member)
		d.Asks = append(d.Asks, ask)
		return err
	}
	violation, err := toViolation(member)
	d.Violations = append(d.Violations, violation)
	return err
}

// applyWaivers applies waivers and trials, and gives a reason to a refusal that has none.
func (d *Decision) applyWaivers(excuses []answer) error {
	unmatched := Violation{RuleNotAllowed, "no rule of the policy allows this", "ask the operator for an allow rule"}
	named := map[string][]string{}
	for _, a := range slices.Backward(excuses) { // The user's unmatched wins over the preset's.
		var names []string
		var err error
		if a.rule == "unmatched" {
			unmatched, err = toViolation(a.value)
		} else {
			names, err = a.names()
		}
		if err != nil {
			return err
		}
		named[a.rule] = append(named[a.rule], names...)
	}
	excused := func(violation Violation) bool {
		switch {
		case slices.Contains(named["waive"], violation.Rule):
			d.Waived = append(d.Waived, violation)
		case slices.Contains(named["trial"], violation.Rule):
			d.Trial = append(d.Trial, violation)
		default:
			return false
		}
		return true
	}
	d.Violations = slices.DeleteFunc(d.Violations, excused)
	asks := slices.DeleteFunc(d.Asks, func(ask Ask) bool { return excused(ask.Violation) })
	if !d.Allowed && len(d.Violations) == 0 {
		d.Violations = []Violation{unmatched}
	}
	if d.Allowed, d.Asks = false, nil; len(d.Violations) == 0 {
		d.setAsks(asks)
	}
	return nil
}

func toViolation(value ast.Value) (Violation, error) {
	if message, ok := value.(ast.String); ok {
		return Violation{Rule: RuleCustom, Message: string(message)}, nil
	}
	violation := Violation{Rule: RuleCustom}
	if _, ok := value.(ast.Object); !ok || ast.As(value, &violation) != nil || violation.Message == "" {
		return violation, errors.New("a denial must be a string, or an object of the strings rule, message and hint")
	}
	return violation, nil
}
