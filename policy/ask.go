package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Approver says who may grant an Ask. It is never an agent.
type Approver string

// The approvers.
const (
	Admin      Approver = "admin"
	OtherAdmin Approver = "other-admin" // an administrator who is not the asker
	Asker      Approver = "asker"       // the asker's own user, or an administrator
)

// Ask is a rule that wants a person's approval.
type Ask struct {
	Violation
	// Target is what a timed grant covers. If it is empty, that is the call's own target.
	Target   string   `json:"target,omitempty"`
	Approver Approver `json:"approver"`
	// For is the length of the timed grant that the refusal suggests.
	For string `json:"for,omitempty"`
}

func toAsk(value ast.Value) (ask Ask, err error) {
	if ask.Violation, err = toViolation(value); err != nil {
		return ask, errors.New("a member of ask must be a string, or an object of strings with a message")
	}
	ask.Approver = Admin
	object, ok := value.(ast.Object)
	if !ok {
		return ask, nil
	}
	// A misspelt approver must not fall back to a weaker one.
	fields := map[string]*string{"rule": new(string), "message": new(string), "hint": new(string), "target": &ask.Target, "approver": (*string)(&ask.Approver), "for": &ask.For}
	for _, key := range object.Keys() {
		name, _ := key.Value.(ast.String)
		text, isText := object.Get(key).Value.(ast.String)
		if fields[string(name)] == nil || !isText {
			return ask, fmt.Errorf("ask %q: its members are the strings rule, message, hint, target, approver and for, and %s is not one", ask.Rule, key)
		}
		*fields[string(name)] = string(text)
	}
	if !slices.Contains([]Approver{Admin, OtherAdmin, Asker}, ask.Approver) {
		return ask, fmt.Errorf("ask %q: approver must be %s, %s or %s", ask.Rule, Admin, OtherAdmin, Asker)
	}
	if span, err := time.ParseDuration(ask.For); ask.For != "" && (err != nil || span <= 0) {
		return ask, fmt.Errorf("ask %q: for must be a time such as 30m", ask.Rule)
	}
	return ask, nil
}

// SameRule reports whether two asks come from one rule. Rules without a name are told apart by their messages.
func SameRule(a, b Ask) bool {
	return a.Rule == b.Rule && a.Approver == b.Approver && (a.Rule != RuleCustom || a.Message == b.Message)
}

// NotShown stands, in what an approver sees, for content that Bulkhead passes on unread.
const NotShown = "NOT SHOWN: a grant lets any content pass"

// Approval is a person's grant.
type Approval struct {
	ID string `json:"id"`
	By string `json:"by"`
	// Single says that it was for one call.
	Single bool `json:"-"`
	// Asks are those that it answers.
	Asks []Ask `json:"-"`
	// Live ends when the grant expires or is revoked.
	Live context.Context `json:"-"`
}

// Under returns the decision without the asks that a live approval answers, as same compares them.
func (d Decision) Under(approvals []Approval, same func(asked, granted Ask) bool) Decision {
	if len(d.Asks) == 0 {
		return d
	}
	var open []Ask
	for _, ask := range d.Asks {
		i := slices.IndexFunc(approvals, func(a Approval) bool {
			return a.Live.Err() == nil && slices.ContainsFunc(a.Asks, func(granted Ask) bool { return same(ask, granted) })
		})
		if i < 0 {
			open = append(open, ask)
		} else {
			d.Approvals = AddApprovals(d.Approvals, approvals[i])
		}
	}
	d.setAsks(open)
	return d
}

// AddApprovals returns a new list with those added that it lacks.
func AddApprovals(list []Approval, more ...Approval) []Approval {
	for _, approval := range more {
		if !slices.ContainsFunc(list, func(a Approval) bool { return a.ID == approval.ID }) {
			list = append(slices.Clip(list), approval)
		}
	}
	return list
}

// setAsks is for a call that nothing else refuses.
func (d *Decision) setAsks(asks []Ask) {
	d.Asks, d.Violations, d.Allowed = asks, nil, len(asks) == 0
	for _, ask := range asks {
		d.Violations = append(d.Violations, ask.Violation)
	}
}

// RuleApprovalEnded names the refusal of what outlasts its grant.
const RuleApprovalEnded = "approval-ended"

// Ended is the refusal of whatever was still running under the approval.
func (a Approval) Ended() Decision {
	return Decision{Violations: []Violation{{Rule: RuleApprovalEnded, Message: "approval " + a.ID + " has expired or was revoked"}}, Approvals: []Approval{a}}
}

// CutWhenEnded calls cut with the refusal if one of the approvals ends before ctx does.
func CutWhenEnded(ctx context.Context, approvals []Approval, cut func(Decision)) {
	for _, approval := range approvals {
		stop := context.AfterFunc(approval.Live, func() { cut(approval.Ended()) })
		context.AfterFunc(ctx, func() { stop() })
	}
}

// HasAsk reports whether any rule is an ask.
func (p *Policy) HasAsk() bool {
	return p != nil && slices.ContainsFunc(p.verdict.outputs, func(o output) bool { return o.rule == "ask" })
}
