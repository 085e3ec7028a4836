package egress

import (
	"fmt"
	"net/netip"
	"slices"

	"bulkhead/internal/fault"
)

// MaxRules bounds a fork's rules, a default and a ceiling.
const MaxRules = 256

// The lists that cannot be set.
var (
	ErrTooManyRules = fault.New(fault.Usage, fmt.Sprintf("a repo can have at most %d egress rules", MaxRules)).
			Try("Use a wildcard, or name a set in config.toml")
	ErrPastCeiling = fault.New(fault.Usage, "the default would be past the ceiling").
			Try("Give --default and --ceiling together, with the default within the ceiling")
)

// Limits are what an operator has set for a repo and its forks. A nil list is unset, which differs from an empty one.
type Limits struct {
	// Default is what a new fork may reach, and the most that an agent can ask for.
	Default []Rule `json:"default,omitzero" toml:"default"`
	// Ceiling, if set, is the most that any of them reaches.
	Ceiling []Rule `json:"ceiling,omitzero" toml:"ceiling"`
}

// Or fills in what is not set.
func (l Limits) Or(fallback Limits) Limits {
	if l.Default == nil {
		l.Default = fallback.Default
	}
	if l.Ceiling == nil {
		l.Ceiling = fallback.Ceiling
	}
	return l
}

// Entry is one `allow` or `deny`.
type Entry struct {
	Rule  Rule `json:"rule"`
	Allow bool `json:"allow"`
}

// Access is what a fork was allowed and denied, oldest first. A later entry overrides an earlier one.
type Access []Entry

// Allow returns access with rules added.
func (s Sets) Allow(access Access, rules []Rule) Access {
	access = slices.Clone(access)
	for _, rule := range rules {
		access = slices.DeleteFunc(access, func(e Entry) bool { return e.Rule == rule || !e.Allow && s.contains(rule, e.Rule) })
		access = append(access, Entry{rule, true})
	}
	return access
}

// Deny returns access without rules. One that names no port takes away every port.
func (s Sets) Deny(access Access, rules []Rule) Access {
	access = slices.Clone(access)
	for _, rule := range rules {
		if rule.Port == webPorts && !rule.IsSet() {
			rule.Port = anyPort
		}
		access = slices.DeleteFunc(access, func(e Entry) bool { return s.contains(rule, e.Rule) })
		if slices.ContainsFunc(access, func(e Entry) bool {
			return e.Allow && s.anyMember(e.Rule, func(allowed Rule) bool { return s.anyMember(rule, allowed.overlaps) })
		}) {
			access = append(access, Entry{rule, false})
		}
	}
	return access
}

func (s Sets) contains(outer, inner Rule) bool {
	return !s.anyMember(inner, func(member Rule) bool {
		return !s.anyMember(outer, func(candidate Rule) bool { return candidate.covers(member) })
	})
}

// grant is what a fork's access says of one host and port.
type grant struct {
	reach reach
	// throughRegistries says that @registries is among the rules that allow it.
	throughRegistries bool
}

func (s Sets) grantOf(access Access, to Rule) (g grant) {
	for _, entry := range access {
		if reach := s.reachOf(entry.Rule, to); reach != nothing && entry.Allow {
			g = grant{max(g.reach, reach), g.throughRegistries || entry.Rule == registries}
		} else if reach != nothing {
			g = grant{}
		}
	}
	return g
}

// portsOf returns sample ports that together represent everything that access allows on host.
func (s Sets) portsOf(access Access, ceiling []Rule, host string) []int {
	const unnamed = 1 << 16
	ports := []int{443, 80, unnamed}
	rules := slices.Clone(ceiling)
	for _, entry := range access {
		rules = append(rules, entry.Rule)
	}
	for _, rule := range rules {
		for _, member := range s.members(rule) {
			if member.Port > 0 && member.coversHost(Rule{Host: host}) {
				ports = append(ports, member.Port)
			}
		}
	}
	return ports
}

// Addresses returns those that access names, which a fork can dial without a name.
func (s Sets) Addresses(access Access) (addresses []netip.Addr) {
	for _, entry := range access {
		for _, member := range s.members(entry.Rule) {
			if address, ok := member.Address(); ok && entry.Allow && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
