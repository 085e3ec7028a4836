package api

import "path"

// AgentRun is TermConnect for an agent: its caller counts as one.
// The call's input is an AgentInput, and then the command's.
var AgentRun = Operation[AgentParams, Exit]{Info{Name: "agent.run", Effect: Changes}}

// AgentInstall makes sure that the daemon has a copy of the caller's programs. If it has none,
// the call reaches InputWanted, and its input is then the archive.
var AgentInstall = Operation[InstallParams, None]{Info{Name: "agent.install", Effect: Changes}}

// InstallParams are the parameters of AgentInstall. The repo is the one that the agent is to run in.
type InstallParams struct {
	Named
	Fingerprint string `json:"fingerprint"`
}

// AgentCommand is what was typed after `bulkhead agent`, for the report that ends its session.
type AgentCommand struct {
	Argv    []string `json:"argv"`
	Profile string   `json:"profile"`
	Mounts  []string `json:"mounts"`
	Env     []string `json:"env"`
}

// AgentParams are the parameters of AgentRun.
type AgentParams struct {
	Repo string   `json:"repo"`
	Argv []string `json:"argv"`
	// Links are symlinks to make in the sandbox, from a path to its target.
	Links map[string]string `json:"links"`
	// Programs is the fingerprint of the copy to show at InstalledPrograms, and Path the folders to put first on the PATH.
	Programs string   `json:"programs"`
	Path     []string `json:"path"`
	// Command makes it a session. Without one, it ends with the call.
	Command *AgentCommand `json:"command"`
	Detach  bool          `json:"detach"`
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

// Paths in a sandbox.
const (
	SandboxHome = "/home/sandbox"
	AgentNote   = "/AGENTS.md"
	SandboxRepo = "/repo"
	// SandboxClient is `bulkhead` itself.
	SandboxClient     = "/.bulkhead/bin/bulkhead"
	InstalledPrograms = "/.bulkhead/installed"
)
