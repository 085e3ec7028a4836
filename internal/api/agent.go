package api

import "path"

// AgentRun is TermConnect for an agent: its caller counts as one, and the
// sandbox has a note for it and a `bulkhead` that reaches only that repo.
// The call's input is an AgentInput, and then the command's.
var AgentRun = Operation[AgentParams, Exit]{Info{Name: "agent.run", Effect: Changes}}

// AgentParams are the parameters of AgentRun.
type AgentParams struct {
	Repo string   `json:"repo"`
	Argv []string `json:"argv"`
	// Links are symlinks to make in the sandbox, from a path to its target.
	Links map[string]string `json:"links"`
	Screen
}

// SubjectName implements Subject.
func (p AgentParams) SubjectName() string { return p.Repo }

// AuditTarget implements Described.
func (p AgentParams) AuditTarget() string {
	if len(p.Argv) == 0 {
		return ""
	}
	return path.Base(p.Argv[0])
}

// AgentInput is what neither policy nor the audit log may see.
type AgentInput struct {
	Env   []string   `json:"env"`
	Login AgentLogin `json:"login,omitzero"`
}

// AgentLogin has the keys that the gateway is to put into the agent's requests.
type AgentLogin struct {
	// Keys are by the names that their references have.
	Keys  map[string]string `json:"keys"`
	Hosts []string          `json:"hosts"`
	// Exclusive has the gateway refuse any other key at the hosts. Cleartext lets the keys go over plain HTTP.
	Exclusive bool `json:"exclusive"`
	Cleartext bool `json:"cleartext"`
}

// Paths in an agent's sandbox.
const (
	SandboxHome = "/home/sandbox"
	AgentNote   = "/AGENTS.md"
	// AgentPrograms is first on the PATH.
	AgentPrograms = "/.bulkhead/agent"
)
