// Package caller asks the kernel who is at the other end of a socket, and
// whether an AI agent is behind it.
//
// User and groups give rights, and cannot be forged. Being an agent only lowers
// them, and is read from /proc, which a process with a person's privileges can
// falsify if it sets out to. docs/explanation/security.md says how.
package caller

import "bulkhead/forkctl/ownership"

// The groups that give rights.
const (
	UserGroup  = ownership.MembersGroup
	AdminGroup = "bulkhead-admin"
)

// OverrideVariable names the grands that a user opens to the agent that they start.
const OverrideVariable = "BULKHEAD_ALLOW_GRAND_REPO"

// Identity is a caller as it was when it connected.
type Identity struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
	PID int32  `json:"pid"`
	// Groups are those of UserGroup and AdminGroup that the caller is in.
	Groups []string `json:"groups"`
	GIDs   []uint32 `json:"gids"`
	// Agent only ever lowers rights. AgentBy says how the agent was recognized, as in "marker CLAUDECODE".
	Agent    bool     `json:"agent"`
	AgentBy  string   `json:"agent_by"`
	Override Override `json:"override"`
	// ConfinedTo is the repo in whose sandbox the caller is, if it is in one.
	ConfinedTo string `json:"confined_to"`
	// LimitedKey says that the caller may use only forks of the repos in ForksOf.
	LimitedKey bool     `json:"limited_key"`
	ForksOf    []string `json:"forks_of"`
	// Key names the limited key, which owns the forks that it makes.
	Key string `json:"key"`
}

// Override is what became of OverrideVariable.
type Override struct {
	State OverrideState `json:"state"`
	// Repos is empty unless State is Verified.
	Repos []string `json:"repos"`
}

// OverrideState is empty if nobody set OverrideVariable.
type OverrideState string

// The states of an override that was set.
const (
	Verified     OverrideState = "verified"
	SetInside    OverrideState = "set-inside"
	Unverifiable OverrideState = "unverifiable"
	// Outlived is the override of a process whose starter has ended.
	Outlived OverrideState = "outlived"
)

// Signs are what an agent is known by.
type Signs struct {
	// Markers are names of environment variables.
	Markers  []string `json:"markers"`
	Programs []string `json:"programs"`
	UIDs     []uint32 `json:"uids"`
}

// AsAgent returns the identity of an agent. One that was known as such stays as it is.
func (id Identity) AsAgent(by string) Identity {
	if !id.Agent {
		id.Agent, id.AgentBy = true, by
	}
	return id
}
