package scan

import (
	"maps"
	"strings"

	"bulkhead/secretsfs/detect"
)

// Query has the known values to search for. The zero value has none.
type Query map[string]Search

// Search says which of a value's occurrences count.
type Search uint8

const (
	// Everywhere is for a value that is too distinctive to occur by chance.
	Everywhere Search = iota + 1
	// AsCredential is for one such as "postgres", which counts only where a rule would find a random value.
	AsCredential
)

// Covers reports whether a search for q is one for other too.
func (q Query) Covers(other Query) bool {
	for value, search := range other {
		if q[value] != search {
			return false
		}
	}
	return true
}

// With returns the two together.
func (q Query) With(other Query) Query {
	both := Query{}
	maps.Copy(both, q)
	maps.Copy(both, other)
	return both
}

// Needles finds the values that count everywhere.
func (q Query) Needles() *Needles {
	everywhere := maps.Clone(q)
	maps.DeleteFunc(everywhere, func(_ string, search Search) bool { return search != Everywhere })
	return NewNeedles(maps.Keys(everywhere))
}

// Common returns the values that count only as credentials.
func (q Query) Common() (values []string) {
	for value, search := range q {
		if search == AsCredential {
			values = append(values, value)
		}
	}
	return values
}

// StoredCopy is the rule for a value that the repo's store has too.
const StoredCopy = "stored-secret"

// AsCredentials returns the places where text uses one of the values as a credential. The rules ignore a common
// password, so each occurrence is replaced by a value that they would report, and rules is run on that line.
func AsCredentials(values []string, text string, rules func(text string) []detect.Hit) (hits []detect.Hit) {
	const probe, mostTries = "q7Zk2Vw9Xr4Lt8Nb", 256
	for _, value := range values {
		for from, tries := 0, 0; tries < mostTries; tries++ {
			at := strings.Index(text[from:], value)
			if at < 0 {
				break
			}
			at += from
			from = at + len(value)
			start := strings.LastIndexByte(text[:at], '\n') + 1
			rest, _, _ := strings.Cut(text[from:], "\n")
			for _, hit := range rules(text[start:at] + probe + rest) {
				if hit.Value == probe && start+hit.Offset == at {
					hit.Rule, hit.Value, hit.Offset, hit.Line = StoredCopy, value, at, 1+strings.Count(text[:at], "\n")
					hits = append(hits, hit)
				}
			}
		}
	}
	return hits
}
