package api

import "time"

// The operations on sessions. A session is a command in a sandbox that outlives its client and the daemon.
var (
	TermList = Operation[SessionFilter, []Session]{Info{
		Name: "term.list", Effect: Reads, Summary: "List the sessions that you can attach to or end",
		Details: "A session is a shell, an agent or a detached command. It lasts until it ends or its repo stops, whatever becomes of its client and the daemon.",
		Example: "bulkhead term list",
	}}
	TermAttach = Operation[AttachParams, Exit]{Info{
		Name: "term.attach", Effect: Changes, Summary: "Go back into a session",
		Details: "It shows the session's screen, or without one the output that nobody has read. Whoever is attached is detached. " +
			"Once the command has ended, this gives its exit code and removes the session. Ctrl-\\ detaches.",
		Example: "bulkhead term attach k3x9q2ab\nbulkhead term attach k3x9q2ab --for 10s",
	}}
	TermEnd = Operation[SessionNamed, Session]{Info{
		Name: "term.end", Effect: Destroys, Summary: "End a session, and all that runs in it",
		Details: "Its command gets SIGHUP, and three seconds to exit.",
		Example: "bulkhead term end k3x9q2ab",
	}}
)

// SessionSubject is implemented by the parameters of an operation on a session. The policy of its repo judges the call.
type SessionSubject interface {
	SessionID() string
}

// SessionNamed is the parameters of an operation that needs only a session.
type SessionNamed struct {
	ID string `json:"id" arg:"" help:"the session"`
}

// SessionID implements SessionSubject.
func (n SessionNamed) SessionID() string { return n.ID }

// AuditTarget implements Described.
func (n SessionNamed) AuditTarget() string { return n.ID }

// SessionFilter is the parameters of TermList.
type SessionFilter struct {
	Repo string `json:"repo" short:"r" help:"list only those in this repo"`
}

// AttachParams are the parameters of TermAttach.
type AttachParams struct {
	SessionNamed
	For string `json:"for" help:"send no input, and detach after this long at the latest, as in 30s; 0s prints what is there"`
	Screen
}

// The states of a session. One whose holder does not answer is SessionUnknown.
const (
	SessionAttached = "attached"
	SessionDetached = "detached"
	SessionEnded    = "ended"
	SessionUnknown  = "unknown"
)

// Session describes one.
type Session struct {
	ID   string `json:"id"`
	Repo string `json:"repo"`
	// UID is who started it.
	UID uint32 `json:"uid"`
	// Command is the program without its arguments, which may be secret.
	Command     string    `json:"command"`
	HasTerminal bool      `json:"terminal"`
	Started     time.Time `json:"started"`
	State       string    `json:"state"`
	// ExitCode is set once the command has ended.
	ExitCode *int `json:"exit_code,omitempty"`
}

// Attachment tells a client which session it has.
type Attachment struct {
	Session Session `json:"session"`
	// Agent is set if `bulkhead agent` started it.
	Agent *AgentCommand `json:"agent,omitempty"`
}
