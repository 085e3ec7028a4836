package anonymize

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
)

const previewLength = 60

var plainKey = lazy.Regexp(`^[A-Za-z_./][\w./-]*$`)

// Draft returns a guess at the rules of a service's tables, as YAML that goes beneath the service's name.
// A comment shows each column's type, and what the mirror would hold of one of its samples.
func Draft(tables []*Table, key *Key) string {
	var out strings.Builder
	guesses := map[*Column]Rule{}
	for _, table := range tables {
		if len(table.Columns) == 0 {
			fmt.Fprintf(&out, "  %s: %s\n", Quote(table.Names[0]), Skip)
			continue
		}
		fmt.Fprintf(&out, "  %s:\n", Quote(table.Names[0]))
		for _, c := range table.Columns {
			rule, from := sharedRule(c, guesses)
			if from == c {
				rule = key.guess(table, c)
			}
			guesses[c] = rule
			fmt.Fprintf(&out, "%-40s # %s%s\n", "    "+Quote(c.Name)+": "+rule.String(), strings.Join(strings.Fields(c.Type), " "), key.preview(rule, c))
		}
	}
	return out.String()
}

func (k *Key) preview(rule Rule, c *Column) string {
	replace, err := k.replacer(rule, c.fitted())
	switch {
	case rule.Kind == Clear && !c.NotNull:
		return ": NULL"
	case len(c.Samples) == 0 || err != nil:
		return ""
	}
	value := []byte(c.Samples[0])
	if replace != nil {
		value, _ = replace(nil, value) // Then there is none to show.
	}
	return fmt.Sprintf(": %.*q", previewLength, value)
}

// String returns the rule as YAML on one line.
func (r Rule) String() string {
	if r.Paths == nil {
		return string(r.Kind)
	}
	var members []string
	for _, path := range slices.Sorted(maps.Keys(r.Paths)) {
		members = append(members, Quote(path)+": "+string(r.Paths[path]))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// Quote returns a name as a key in YAML.
func Quote(name string) string {
	if plainKey.MatchString(name) && !strings.EqualFold(name, "null") {
		return name
	}
	return fmt.Sprintf("%q", name)
}
