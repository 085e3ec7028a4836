package egress

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// The sets whose hosts can only be pulled from.
var (
	registries = Rule{Host: "@registries"}
	packages   = Rule{Host: "@packages"}
)

//go:embed sets.toml
var builtInSets string

// Sets gives each set its members, by its name without the @.
type Sets map[string][]Rule

// NewSets returns the built-in sets with an operator's additions.
func NewSets(mirrors []Rule, added Sets) (Sets, error) {
	var sets Sets
	if _, err := toml.Decode(builtInSets, &sets); err != nil {
		return nil, err
	}
	sets["packages"] = mirrors
	for name, members := range added {
		if !setName.MatchString("@"+name) || slices.ContainsFunc(members, Rule.IsSet) {
			return nil, fmt.Errorf("the set %q needs a name of lower-case letters, digits and dashes, and cannot hold another set", name)
		}
		sets[name] = append(sets[name], members...)
	}
	return sets, nil
}

// Parse reads rules, and refuses a set that does not exist.
func (s Sets) Parse(texts []string) ([]Rule, error) {
	if len(texts) > MaxRules {
		return nil, ErrTooManyRules
	}
	rules := []Rule{}
	for _, text := range texts {
		rule, err := ParseRule(text)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, s.Check(rules)
}

// Check refuses a set that does not exist.
func (s Sets) Check(rules []Rule) error {
	for _, rule := range rules {
		if _, exists := s[rule.Host[1:]]; rule.IsSet() && !exists {
			return fmt.Errorf("%q %w: the sets are @%s", rule, ErrBadRule, strings.Join(slices.Sorted(maps.Keys(s)), ", @"))
		}
	}
	return nil
}

func (s Sets) members(rule Rule) []Rule {
	if rule.IsSet() {
		return s[rule.Host[1:]]
	}
	return []Rule{rule}
}

func (s Sets) anyMember(rule Rule, test func(member Rule) bool) bool {
	return slices.ContainsFunc(s.members(rule), test)
}

// Beyond returns those of wanted that give more than limit does.
func (s Sets) Beyond(limit, wanted []Rule) []Rule {
	return slices.DeleteFunc(slices.Clone(wanted), func(rule Rule) bool {
		// Only its own name allows the set that comes with the operator's logins.
		return slices.Contains(limit, rule) || rule != registries && !s.anyMember(rule, func(member Rule) bool {
			return s.reachOfAll(limit, member) < s.reachOf(rule, member)
		})
	})
}

// reach is how much a fork may do at a destination.
type reach int

const (
	nothing reach = iota
	pulls
	everything
)

// reachOf lets a fork push to a registry only if the rule names it exactly. A wildcard opens a package mirror fully,
// because a mirror may be any site, such as a git forge.
func (s Sets) reachOf(rule, to Rule) (most reach) {
	for _, member := range s.members(rule) {
		switch {
		case !member.covers(to):
		case rule == registries, rule == packages, member.Host != to.Host && s.isRegistry(to):
			most = pulls
		default:
			return everything
		}
	}
	return most
}

func (s Sets) isRegistry(to Rule) bool { return s.anyMember(registries, to.within) }

func (s Sets) reachOfAll(rules []Rule, to Rule) (most reach) {
	for _, rule := range rules {
		most = max(most, s.reachOf(rule, to))
	}
	return most
}

func (r Rule) within(other Rule) bool { return other.coversHost(r) && other.overlaps(r) }
