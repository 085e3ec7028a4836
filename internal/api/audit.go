package api

// The operations on the audit log.
var (
	// AuditLog writes records to the call's output, as JSON lines.
	AuditLog = Operation[AuditParams, None]{Info{
		Name: "audit.log", Effect: Reads, Summary: "Show the record of changes and refusals, oldest first",
		Example: "bulkhead audit log --repo shop:try --since 2h\nbulkhead audit log --caller agent --verdict denied --follow\nbulkhead audit log --follow --after 4711 -o json",
	}}
	AuditVerify = Operation[VerifyParams, Verified]{Info{
		Name: "audit.verify", Effect: Reads, Summary: "Check that no audit record was edited, removed or cut off",
		Details: "Root can rewrite the whole log. To find that too, keep the head that this prints on another machine, and give it to a later check.",
		Example: "bulkhead audit verify",
	}}
)

// AuditParams are the parameters of AuditLog.
type AuditParams struct {
	Repo    string `json:"repo" short:"r" help:"only records about this repo, which need not exist any more"`
	Caller  string `json:"caller" help:"only calls by this user, uid or tenant, or by any agent or any person (the words agent and person)"`
	Verdict string `json:"verdict" help:"only records that are allowed, denied, would-deny or failed"`
	Since   string `json:"since" help:"only records from this time on: an age such as 2h or 7d, a date, or an RFC 3339 time"`
	Until   string `json:"until" help:"only records before this time"`
	After   int    `json:"after" help:"only records whose seq is greater; it fails if some of those are gone"`
	Follow  bool   `json:"follow" short:"f" help:"go on with new records until interrupted, across restarts of the daemon; with -o json, print one a line"`
}

// VerifyParams are the parameters of AuditVerify.
type VerifyParams struct {
	Head []string `json:"head" help:"a head that an earlier check printed, which the log must still have"`
}

// Verified is the state of the audit log.
type Verified struct {
	Records int    `json:"records"`
	Head    string `json:"head"`
	// Fragments counts lines that are no records, such as a crash or a full disk leaves.
	Fragments int      `json:"fragments"`
	Problems  []string `json:"problems"`
}
