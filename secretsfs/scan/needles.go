package scan

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"bulkhead/secretsfs/standin"
)

// ShortestNeedle is the least length of a value that is searched for by its bytes alone.
const ShortestNeedle = 8

// Needles finds copies of credentials in any of their spellings, in one pass over a text however many there are.
type Needles struct {
	bySpelling map[string]Match
	// lengths has the lengths of the spellings, rising, under their first eight bytes. maybe is a hash of those.
	lengths map[uint64][]int
	maybe   [1 << 16]bool
	longest int
}

// Match is one copy of a credential.
type Match struct {
	Offset, Length int
	Value          string
	// Spelling is the index of its form in standin.Spellings.
	Spelling int
}

// NewNeedles leaves out what is shorter than ShortestNeedle.
func NewNeedles(values iter.Seq[string]) *Needles {
	n := &Needles{bySpelling: map[string]Match{}, lengths: map[uint64][]int{}}
	for value := range values {
		if len(value) < ShortestNeedle {
			continue
		}
		for i, spelling := range standin.Spellings(value) {
			if other, taken := n.bySpelling[spelling]; taken && other.Spelling <= i {
				continue
			}
			n.bySpelling[spelling] = Match{Length: len(spelling), Value: value, Spelling: i}
			start := binary.LittleEndian.Uint64([]byte(spelling[:ShortestNeedle]))
			if at, found := slices.BinarySearch(n.lengths[start], len(spelling)); !found {
				n.lengths[start] = slices.Insert(n.lengths[start], at, len(spelling))
			}
			n.maybe[spread(start)], n.longest = true, max(n.longest, len(spelling))
		}
	}
	return n
}

func spread(start uint64) uint16 { return uint16(start * 0x9e3779b97f4a7c15 >> 48) }

// ErrTooCostly means that a text matches the start of the needles so often and for so long that it must have been
// crafted to.
var ErrTooCostly = errors.New("it takes too long to search")

// In returns the copies that start in the first own bytes of content, in order.
func (n *Needles) In(content []byte, own int) (matches []Match, _ error) {
	if n.longest == 0 {
		return nil, nil
	}
	const comparedForEachByte = 256
	budget := comparedForEachByte * (len(content) + 1<<10)
	for at := range min(own, len(content)-ShortestNeedle+1) {
		start := binary.LittleEndian.Uint64(content[at:])
		if !n.maybe[spread(start)] {
			continue
		}
		for _, length := range n.lengths[start] {
			if at+length > len(content) {
				break
			}
			if budget -= length; budget < 0 || len(matches) > len(content) {
				return nil, ErrTooCostly
			}
			if match, found := n.bySpelling[string(content[at:at+length])]; found {
				match.Offset = at
				matches = append(matches, match)
			}
		}
	}
	return matches, nil
}
