package detect

import (
	"strings"
	"sync"
)

// keywordIndex finds many keywords in one pass, whatever their case. Each has at least three bytes.
type keywordIndex struct {
	// byStart has the keywords under their first three bytes, and maybe a hash of those.
	byStart map[uint32][]keyword
	maybe   [1 << 16]bool
}

type keyword struct {
	text string
	rule func(s *scanner, at int)
}

var keywords = sync.OnceValue(func() *keywordIndex {
	index := &keywordIndex{byStart: map[uint32][]keyword{}}
	index.add((*scanner).assignment, nameKeywords...)
	index.add((*scanner).command, programKeywords()...)
	index.add((*scanner).beforeNetwork, "@tcp(", "@unix(")
	for _, f := range ownForms {
		index.add(f.atKeyword, f.keywords...)
	}
	for _, f := range libraryForms() {
		index.add(f.inWord, f.keywords...)
	}
	return index
})

// fold gives a letter's two cases one value. It also pairs up some other bytes, which costs only a comparison.
const fold = 0x20

func hashStart(start uint32) uint16 { return uint16(start * 0x9e3779b1 >> 16) }

func (x *keywordIndex) add(rule func(*scanner, int), texts ...string) {
	for _, text := range texts {
		start := uint32(text[0]|fold)<<16 | uint32(text[1]|fold)<<8 | uint32(text[2]|fold)
		x.byStart[start], x.maybe[hashStart(start)] = append(x.byStart[start], keyword{strings.ToLower(text), rule}), true
	}
}

// each runs the rule of every keyword in text, in order.
func (x *keywordIndex) each(text []byte, s *scanner) {
	var start uint32
	for i, c := range text {
		start = (start<<8 | uint32(c|fold)) & 0xffffff
		if !x.maybe[hashStart(start)] || i < 2 {
			continue
		}
		for _, k := range x.byStart[start] {
			if hasPrefixFold(text[i-2:], k.text) {
				k.rule(s, i-2)
			}
		}
	}
}

func hasPrefixFold(text []byte, lower string) bool {
	if len(text) < len(lower) {
		return false
	}
	for i := range len(lower) {
		if c := text[i]; c != lower[i] && (!isUpper(c) || c|fold != lower[i]) {
			return false
		}
	}
	return true
}
