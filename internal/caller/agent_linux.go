package caller

import (
	"slices"
	"strings"
)

// Unreadable is the AgentBy of a caller that could not be shown to be a person.
const Unreadable = "ancestry that cannot be read"

// of returns what marks p as an agent's process, or "". A marker is inherited, so it was set by p's parent, which is
// then the agent's own process.
func (s Signs) of(p process) (sign string, inherited bool) {
	for _, marker := range s.Markers {
		if p.getenv(marker) != "" {
			return "marker " + marker, true
		}
	}
	for _, program := range s.Programs {
		if slices.Contains(p.names, program) {
			return "program " + program, false
		}
	}
	return "", false
}

// judge fills in whether the caller is an agent. chain is its ancestry, and whole says that none is missing.
func (s Signs) judge(id Identity, chain []process, whole bool) Identity {
	// An override does not count until it has been verified, in case the caller turns out to be an agent.
	if slices.ContainsFunc(chain, func(p process) bool { return p.getenv(OverrideVariable) != "" }) {
		id.Override.State = Unverifiable
	}
	if slices.Contains(s.UIDs, id.UID) {
		return id.AsAgent("uid")
	}
	if !whole {
		return id.AsAgent(Unreadable)
	}
	if sign := s.amongNeighbours(chain); sign != "" {
		return id.AsAgent(sign)
	}
	// From the top, since an agent can start another with any environment.
	for i, p := range slices.Backward(chain) {
		sign, inherited := s.of(p)
		if sign == "" {
			continue
		}
		boundary := i
		if inherited {
			boundary++
		}
		if id.Override.State != "" && boundary < len(chain) && (!inherited || !adopted(p, chain[boundary])) {
			id.Override = verify(chain[boundary], chain[:boundary])
			if id.Override.State == Verified && outlived(chain[boundary:]) {
				id.Override = Override{State: Outlived}
			}
		}
		return id.AsAgent(sign)
	}
	return id
}

// verify takes the override that the agent's own process was started with. What
// is inside may drop the variable, as sudo does, but not give it another value.
func verify(agent process, inside []process) Override {
	granted := agent.getenv(OverrideVariable)
	for _, p := range inside {
		if value := p.getenv(OverrideVariable); value != "" && value != granted {
			return Override{State: SetInside}
		}
	}
	if granted == "" {
		return Override{}
	}
	return Override{Verified, strings.Fields(strings.ReplaceAll(granted, ",", " "))}
}
