// Package anonymize decides what a mirror gets of each column, and computes the replacements.
//
// It knows no database. An engine describes its tables, Bind gives each column its replacement, and
// the engine applies that to each value on the way. A replacement depends only on the mirror's key,
// the rule and the value, so equal values stay equal across tables and refreshes.
package anonymize

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"bulkhead/internal/text"
)

// MaxRulesSize is the limit on a file of rules.
const MaxRulesSize = 4 << 20

// Action is the rule for a whole service, table or volume. It is empty if there is none.
type Action string

// The actions.
const (
	CopyAll Action = "keep"
	Skip    Action = "skip"
)

// Kind is the rule for a column, or for a path inside JSON.
type Kind string

// The kinds. Those that are made from lists of words are in fakes.
const (
	Keep     Kind = "keep"
	Clear    Kind = "clear"
	Redact   Kind = "redact"
	Hash     Kind = "hash"
	Email    Kind = "email"
	Phone    Kind = "phone"
	Postcode Kind = "postcode"
	Date     Kind = "date"
	IP       Kind = "ip"
)

// Rules say what a mirror gets of its source.
type Rules struct {
	Volumes  map[string]Action       `yaml:"volumes"`
	Services map[string]ServiceRules `yaml:",inline"`
}

// ServiceRules has either an Action or Tables.
type ServiceRules struct {
	Action Action
	Tables map[string]TableRules
}

// TableRules has either an Action or Columns.
type TableRules struct {
	Action  Action
	Columns map[string]Rule
}

// Rule has either a Kind or Paths, which lead into JSON.
type Rule struct {
	Kind  Kind
	Paths map[string]Kind
}

// Parse reads a file of rules.
func Parse(content []byte) (*Rules, error) {
	if len(content) > MaxRulesSize {
		return nil, fmt.Errorf("the rules are over the limit of %d MiB", MaxRulesSize>>20)
	}
	rules := &Rules{}
	if err := yaml.Unmarshal(text.Decode(content), rules); err != nil {
		return nil, fmt.Errorf("the rules cannot be read: %s", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	return rules, nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (a *Action) UnmarshalYAML(node *yaml.Node) error { return oneOf(node, a, CopyAll, Skip) }

// UnmarshalYAML implements yaml.Unmarshaler.
func (k *Kind) UnmarshalYAML(node *yaml.Node) error {
	return oneOf(node, k, append([]Kind{Keep, Clear, Redact, Hash, Phone, Postcode, Date, IP}, slices.Sorted(maps.Keys(fakes))...)...)
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *ServiceRules) UnmarshalYAML(node *yaml.Node) error {
	return wordOrMapping(node, &s.Action, &s.Tables)
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (t *TableRules) UnmarshalYAML(node *yaml.Node) error {
	return wordOrMapping(node, &t.Action, &t.Columns)
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (r *Rule) UnmarshalYAML(node *yaml.Node) error { return wordOrMapping(node, &r.Kind, &r.Paths) }

func (r Rule) isSet() bool { return r.Kind != "" || r.Paths != nil }

func (r Rule) equal(other Rule) bool { return r.Kind == other.Kind && maps.Equal(r.Paths, other.Paths) }

func wordOrMapping(node *yaml.Node, word, mapping any) error {
	if node.Kind == yaml.MappingNode {
		return node.Decode(mapping)
	}
	return node.Decode(word)
}

func oneOf[Word ~string](node *yaml.Node, into *Word, choices ...Word) error {
	if *into = Word(node.Value); !slices.Contains(choices, *into) {
		return fmt.Errorf("line %d: %.40q is not one of %s", node.Line, node.Value, choices)
	}
	return nil
}
