package caller

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// Claim is what is known of a caller at the far end of an SSH connection, or from its key.
type Claim struct {
	// AgentBy is empty if no agent was found.
	AgentBy  string   `json:"agent_by,omitempty"`
	Override Override `json:"override,omitzero"`
	// ForksOf, unless empty, are the only repos whose forks the caller may use.
	ForksOf []string `json:"forks_of,omitempty"`
	// Key names the key that is limited to those.
	Key string `json:"key,omitempty"`
}

// unnamedKey stands for all of a user's limited keys that have no name.
const unnamedKey = "unnamed"

// Narrowed returns the identity with no right that either it or the claim lacks.
func (id Identity) Narrowed(claim Claim) Identity {
	if len(claim.ForksOf) > 0 {
		if id.LimitedKey {
			claim.ForksOf = common(id.ForksOf, claim.ForksOf)
		} else { // The bridge speaks first, so a client cannot pose as another key.
			id.Key = cmp.Or(claim.Key, unnamedKey)
		}
		id.LimitedKey, id.ForksOf = true, claim.ForksOf
	}
	if claim.AgentBy == "" {
		return id
	}
	if claim.Override.State != Verified {
		claim.Override.Repos = nil
	}
	if id.Agent {
		claim.Override.Repos = common(id.Override.Repos, claim.Override.Repos)
	}
	id.Override = claim.Override
	return id.AsAgent(claim.AgentBy)
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}

// InEnvironment looks for an agent where ancestry cannot be read: in this process's own markers.
func (s Signs) InEnvironment() (claim Claim) {
	if i := slices.IndexFunc(s.Markers, func(marker string) bool { return os.Getenv(marker) != "" }); i >= 0 {
		claim.AgentBy = "marker " + s.Markers[i]
	}
	if os.Getenv(OverrideVariable) != "" {
		claim.Override.State = Unverifiable
	}
	return claim
}

// Sees reports whether a repo is in the caller's lists.
func (id Identity) Sees(repo string) bool {
	lineage, _, _ := strings.Cut(repo, ":")
	return !id.LimitedKey || slices.Contains(id.ForksOf, lineage)
}
