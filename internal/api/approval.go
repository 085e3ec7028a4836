package api

import "time"

// The operations on requests for approval.
var (
	ApprovalList = Operation[ApprovalListParams, []Approval]{Info{
		Name: "approval.list", Effect: Reads, Summary: "List the requests that wait for a person, and the grants in force",
		Example: "bulkhead approval list",
	}}
	ApprovalShow = Operation[ApprovalID, Approval]{Info{
		Name: "approval.show", Effect: Reads, Summary: "Show who asked, for exactly what, and why a rule asks",
		Example: "bulkhead approval show 3f9c1a7be042",
	}}
	ApprovalGrant = Operation[ApprovalGrantParams, Approval]{Info{
		Name: "approval.grant", Effect: Changes, Summary: "Let the call pass when it is made again",
		Details: "The same call then passes once, within an hour. With --for, every call of the same caller passes that rule on that target until then. An agent can never grant.",
		Example: "bulkhead approval grant 3f9c1a7be042\nbulkhead approval grant 3f9c1a7be042 --for 30m",
	}}
	ApprovalRefuse = Operation[ApprovalID, Approval]{Info{
		Name: "approval.refuse", Effect: Changes, Summary: "Turn a request down", Example: "bulkhead approval refuse 3f9c1a7be042",
	}}
	ApprovalRevoke = Operation[ApprovalID, Approval]{Info{
		Name: "approval.revoke", Effect: Changes, Summary: "End a grant, and cut the streams that it let through",
		Example: "bulkhead approval revoke 3f9c1a7be042",
	}}
	ApprovalWait = Operation[ApprovalWaitParams, Approval]{Info{
		Name: "approval.wait", Effect: Reads, Summary: "Wait until a person has answered a request for approval",
		Details: "It succeeds once the request is granted; then make the same call again. It fails as denied if the request is refused, revoked or expired.",
		Example: "bulkhead approval wait 3f9c1a7be042 --timeout 10m",
	}}
)

// ApprovalID names a request.
type ApprovalID struct {
	ID string `json:"id" arg:"" help:"the request"`
}

// ApprovalListParams are the parameters of ApprovalList.
type ApprovalListParams struct {
	All bool `json:"all" help:"also those that have ended within the last day"`
}

// ApprovalGrantParams are the parameters of ApprovalGrant.
type ApprovalGrantParams struct {
	ApprovalID
	For string `json:"for" help:"cover the same caller, rule and target for this long, such as 30m; at most 24h"`
}

// ApprovalWaitParams are the parameters of ApprovalWait.
type ApprovalWaitParams struct {
	ApprovalID
	Timeout string `json:"timeout" help:"give up after this long, such as 50s, with an error that is retryable"`
}

// ApprovalState is where a request stands.
type ApprovalState string

// The states. A single grant is used once its call has passed.
const (
	ApprovalPending ApprovalState = "pending"
	ApprovalGranted ApprovalState = "granted"
	ApprovalUsed    ApprovalState = "used"
	ApprovalRefused ApprovalState = "refused"
	ApprovalRevoked ApprovalState = "revoked"
	ApprovalExpired ApprovalState = "expired"
)

// Approval is a request, with its answer.
type Approval struct {
	ID        string        `json:"id"`
	State     ApprovalState `json:"state"`
	Asker     Asker         `json:"asker"`
	Repo      string        `json:"repo"`
	Operation string        `json:"operation"`
	Target    string        `json:"target"`
	// Detail is the call's parameters or body, as JSON text. It may hold a password, so only ApprovalShow has it.
	Detail  string           `json:"detail,omitempty"`
	Reasons []ApprovalReason `json:"reasons"`
	AskedAt time.Time        `json:"asked_at"`
	// Until is when the request, its grant or its refusal ends.
	Until time.Time `json:"until"`
	// Timed tells a grant with --for from a single one.
	Timed      bool   `json:"timed"`
	AnsweredBy string `json:"answered_by,omitempty"`
}

// Asker is who made a call.
type Asker struct {
	UID     uint32 `json:"uid"`
	User    string `json:"user"`
	Agent   bool   `json:"agent"`
	AgentBy string `json:"agent_by,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Via     string `json:"via"`
}

func (a Asker) String() string {
	text := a.User
	if a.Agent {
		text = "an agent of " + text
	}
	if a.Tenant != "" {
		text += ", tenant " + a.Tenant
	}
	return text + ", via " + a.Via
}

// ApprovalReason is one rule that asks.
type ApprovalReason struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
	// Target is what a timed grant covers.
	Target   string `json:"target"`
	Approver string `json:"approver"`
}
