// Package audit keeps the record of every change and refusal: one JSON object
// a line, each with a sequence number and the hash of the line before it.
//
// A log at PATH consists of that file, its rotated predecessors PATH.NUMBER, and PATH.head. The head names the newest
// record, so that truncation can be detected. The hashes are not keyed: root can rewrite them all, and only a head that
// was kept elsewhere reveals that.
package audit

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy"
)

const (
	version = 1
	// maxText bounds each text that a caller chose, and so a record.
	maxText   = 1024
	maxRecord = 1 << 20
)

// Verdict is what became of a call.
type Verdict string

// The verdicts. A change is recorded as Allowed before it is made, and once
// more as Failed if it then fails.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	Failed  Verdict = "failed"
	// WouldDeny is a refusal that audit mode or a trial let pass.
	WouldDeny Verdict = "would-deny"
)

// The operations that the log records of itself.
const (
	// Flood stands for refusals beyond their source's share.
	Flood = "audit.flood"
	// expire precedes the removal of the records up to its target.
	expire = "audit.expire"
	// headless says that the log was opened without its head.
	headless = "audit.headless"
)

// How a caller came in, where the log has to know.
const (
	ViaControl  = "control"
	ViaSchedule = "schedule"
)

// Caller is who made a call, and through which door.
type Caller struct {
	UID     uint32 `json:"uid"`
	GID     uint32 `json:"gid"`
	PID     int32  `json:"pid,omitempty"`
	Agent   bool   `json:"agent,omitempty"`
	AgentBy string `json:"agent_by,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Via     string `json:"via"`
}

// Event is one call. It never holds a secret, an environment value or a login.
type Event struct {
	Caller    Caller  `json:"caller"`
	Repo      string  `json:"repo,omitempty"`
	Operation string  `json:"operation"`
	Target    string  `json:"target,omitempty"`
	Verdict   Verdict `json:"verdict"`
	// Rules are those that refused the call, and Waived those that would have.
	Rules      []string `json:"rules,omitempty"`
	Waived     []string `json:"waived,omitempty"`
	PolicyHash string   `json:"policy_hash,omitempty"`
	// Request is the request for approval that a refusal filed, or that a person answered.
	Request string `json:"request,omitempty"`
	// Approvals are the grants that let the call through.
	Approvals []Approval `json:"approvals,omitempty"`
	// Error is the code of a failure; its message may quote the repo's contents.
	Error string `json:"error,omitempty"`
	// Count is the number of refusals that a Flood stands for.
	Count int `json:"count,omitempty"`
	// Production exempts a person's change from the bounds on floods.
	Production bool `json:"-"`
}

// Approval names a grant and its approver.
type Approval struct {
	ID string `json:"id"`
	By string `json:"by"`
	// For is what the grant covers, in the record of the grant itself.
	For string `json:"for,omitempty"`
}

// ApprovalsOf returns grants as the log shows them.
func ApprovalsOf(grants []policy.Approval) (approvals []Approval) {
	for _, grant := range grants {
		approvals = append(approvals, Approval{ID: grant.ID, By: grant.By})
	}
	return approvals
}

// EventOf returns a proxy's record as the log has it.
func EventOf(record proxy.Record) Event {
	return Event{
		Caller: CallerOf(record.Caller), Repo: record.Repo.Name, Operation: record.Operation, Target: record.Target,
		Production: record.Repo.Kind == "grand",
	}.Judged(record.Decision)
}

// Judged returns the event with a decision's verdict and reasons.
func (e Event) Judged(decision policy.Decision) Event {
	e.Verdict, e.PolicyHash = Denied, decision.PolicyHash
	objections := decision.Violations
	if decision.Allowed {
		if e.Verdict, objections = Allowed, slices.Concat(objections, decision.Trial); len(objections) > 0 {
			e.Verdict = WouldDeny
		}
	}
	e.Rules, e.Waived = ruleNames(objections), ruleNames(decision.Waived)
	e.Request, e.Approvals = decision.Request, ApprovalsOf(decision.Approvals)
	return e
}

func ruleNames(violations []policy.Violation) (names []string) {
	for _, violation := range violations {
		if name := clip(violation.Rule); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// clip bounds a text and escapes what is not printable, so that the log is safe to show as it is.
func clip(text string) string {
	text = text[:min(len(text), maxText)]
	if !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// Record is one line of the log.
type Record struct {
	Version  int       `json:"version"`
	Sequence uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	Event
	// Previous is the SHA-256 of the line before, without its line end.
	Previous string `json:"previous"`
}

// CallerOf returns a proxy's caller as the log shows it.
func CallerOf(c proxy.Caller) Caller {
	return Caller{UID: c.UID, GID: c.GID, PID: c.PID, Agent: c.Agent, AgentBy: c.AgentBy, Tenant: c.Tenant, Via: c.Via}
}
