package detect

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// minStored keeps a short stored value from being found in ordinary words.
const minStored = 8

// Values finds copies of a repo's own secrets, in one pass over a text however many there are.
type Values struct {
	values map[string][]byte
	// byStart has the keys under the first minStored bytes of their values, and maybe a hash of those.
	byStart map[uint64][]string
	maybe   [1 << 16]bool
}

// NewValues takes values by their keys.
func NewValues(stored map[string][]byte) *Values {
	v := &Values{values: map[string][]byte{}, byStart: map[uint64][]string{}}
	for key, value := range stored {
		if value = bytes.TrimSpace(value); len(value) >= minStored {
			start := binary.LittleEndian.Uint64(value)
			v.values[key], v.byStart[start], v.maybe[spread(start)] = value, append(v.byStart[start], key), true
		}
	}
	return v
}

func spread(start uint64) uint16 { return uint16(start * 0x9e3779b97f4a7c15 >> 48) }

// Any reports whether there is a value to look for.
func (v *Values) Any() bool { return len(v.values) > 0 }

// Add appends the first copy of each value in content, unless one of the hits holds it.
func (v *Values) Add(hits []Hit, content []byte) []Hit {
	if !v.Any() {
		return hits
	}
	first, tried := map[string]int{}, map[uint64]bool{}
	for at := range len(content) - minStored + 1 {
		if start := binary.LittleEndian.Uint64(content[at:]); v.maybe[spread(start)] && v.byStart[start] != nil && !tried[start] {
			tried[start] = true
			for _, key := range v.byStart[start] {
				if further := bytes.Index(content[at:], v.values[key]); further >= 0 {
					first[key] = at + further
				}
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(first)) {
		value := string(v.values[key])
		if !slices.ContainsFunc(hits, func(hit Hit) bool { return strings.Contains(hit.Value, value) }) {
			hits = append(hits, Hit{Rule: "stored-secret", Name: key, Line: LineAt(content, first[key]), Value: value})
		}
	}
	return hits
}
