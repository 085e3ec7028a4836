package anonymize

import (
	"fmt"
	"maps"
	"slices"
)

// Binding is the outcome of applying a service's rules to its tables.
type Binding struct {
	// Unruled are the columns that can hold personal data and have no rule. Invalid describes the rules that cannot be followed.
	Unruled, Invalid []string
	// Unused are the rules that match nothing.
	Unused []string
	// Implied are the columns that can hold personal data and are covered only by the `keep` of their table.
	Implied []string
}

// Bind sets Skip in the tables, and Null and Replace in their columns.
func Bind(tables []*Table, rules map[string]TableRules, key *Key) (b Binding) {
	given, names, unused := map[*Column]Rule{}, map[*Column]string{}, maps.Clone(rules)
	whole := map[*Table]Action{}
	for _, table := range tables {
		var own TableRules
		if i := slices.IndexFunc(table.Names, func(name string) bool { _, found := rules[name]; return found }); i >= 0 {
			own = rules[table.Names[i]]
			delete(unused, table.Names[i])
		}
		whole[table], table.Skip = own.Action, own.Action == Skip
		for _, c := range table.Columns {
			given[c], names[c] = own.Columns[c.Name], table.Names[0]+"."+c.Name
		}
		for name := range own.Columns {
			if table.Column(name) == nil {
				b.Unused = append(b.Unused, table.Names[0]+"."+name)
			}
		}
	}
	b.Unused = slices.Sorted(slices.Values(slices.AppendSeq(b.Unused, maps.Keys(unused))))

	for _, table := range tables {
		for _, c := range table.Columns {
			rule, from := sharedRule(c, given)
			switch {
			case table.Skip:
			case given[c].Kind == Clear: // NULL refers to nothing, so the columns that it is joined to keep their own rule.
				b.apply(c, given[c], names[c], key)
			case rule.isSet() && given[c].isSet() && !rule.equal(given[c]):
				b.Invalid = append(b.Invalid, fmt.Sprintf("%s and %s are joined by a foreign key, and need the same rule", names[from], names[c]))
			case rule.isSet():
				b.apply(c, rule, names[c], key)
			case !c.needsRule():
			case whole[table] == CopyAll:
				b.Implied = append(b.Implied, names[c])
			default:
				b.Unruled = append(b.Unruled, names[c])
			}
		}
	}
	return b
}

// sharedRule returns the rule of the nearest other column in c's group that has one, or else c's own.
func sharedRule(c *Column, given map[*Column]Rule) (Rule, *Column) {
	for _, other := range c.group()[1:] {
		if rule := given[other]; rule.isSet() && rule.Kind != Clear {
			return rule, other
		}
	}
	return given[c], c
}

func (b *Binding) apply(c *Column, rule Rule, name string, key *Key) {
	var err error
	if c.Null = rule.Kind == Clear && !c.NotNull; !c.Null {
		c.Replace, err = key.replacer(rule, c.fitted())
	}
	if err != nil {
		b.Invalid = append(b.Invalid, fmt.Sprintf("%s (%s) %v", name, c.Type, err))
	}
}
