package anonymize

// Class is a family of column types that take the same replacements.
type Class int

// The classes. A type that is not known is Other, which can only be kept or set to NULL.
const (
	Other Class = iota
	Text
	Integer
	Decimal
	Boolean
	Enum
	UUID
	Day
	Timestamp
	JSON
	// Bytes is any type for which the empty string is a value.
	Bytes
	Address
)

// Table is what an engine tells of a table, and what Bind decides for it.
type Table struct {
	// Names are those by which a rule can mean it. The first is the one to show.
	Names   []string
	Columns []*Column
	// Unsafe is set if no snapshot covers it, as for MyISAM.
	Unsafe bool
	// Skip is set if the mirror gets none of its rows.
	Skip bool
}

// Column is one that stores values. Generated columns are left out, since the mirror computes them anew.
type Column struct {
	Name, Type string
	Class      Class
	// Array is set if a value is a PostgreSQL array of Class.
	Array bool
	// Length is the most characters that a value can have; 0 is no limit.
	Length int
	// FirstLabel is that of an Enum.
	FirstLabel string
	// Unique is set for a part of any unique index, and Primary for a part of the primary key.
	NotNull, Unique, Primary bool
	// Samples are a few of its values, for Draft.
	Samples []string
	// joined are the columns that a foreign key ties to this one, in either direction.
	joined []*Column

	// Null is set if every value becomes NULL. Otherwise Replace, unless it is nil, replaces each that is not NULL.
	Null    bool
	Replace Replacer
}

// Replacer appends a value's replacement to dst. Its errors do not quote the value.
type Replacer func(dst, value []byte) ([]byte, error)

// Join records a foreign key between two columns.
func Join(a, b *Column) {
	if a != nil && b != nil {
		a.joined, b.joined = append(a.joined, b), append(b.joined, a)
	}
}

// Column returns the column of that name, or nil.
func (t *Table) Column(name string) *Column {
	if t != nil {
		for _, c := range t.Columns {
			if c.Name == name {
				return c
			}
		}
	}
	return nil
}

// group returns c and all the columns that must have equal values where it has.
func (c *Column) group() []*Column {
	group, seen := []*Column{c}, map[*Column]bool{c: true}
	for i := 0; i < len(group); i++ {
		for _, other := range group[i].joined {
			if !seen[other] {
				group, seen[other] = append(group, other), true
			}
		}
	}
	return group
}

// fitted returns a column with the limits of all of c's group, so that they get the same replacements.
func (c *Column) fitted() *Column {
	fitted := *c
	for _, other := range c.group() {
		fitted.Unique = fitted.Unique || other.Unique
		if other.Length > 0 && (fitted.Length == 0 || other.Length < fitted.Length) {
			fitted.Length = other.Length
		}
	}
	return &fitted
}

// needsRule holds unless both the type and the name speak against personal data.
func (c *Column) needsRule() bool {
	switch c.Class {
	case Integer:
		return !c.Primary && len(c.joined) == 0 || kindByName(c.Name) != ""
	case Enum, UUID:
		return kindByName(c.Name) != "" || sensitive.MatchString(words(c.Name))
	case Boolean, Timestamp: // As in email_verified or password_changed_at.
		return sensitive.MatchString(words(c.Name))
	default:
		return true
	}
}
