package detect

import "strings"

// byteSet is a class of bytes.
type byteSet [256]bool

func setOf(members string) *byteSet {
	var set byteSet
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

const alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

var (
	blanks     = setOf(" \t")
	quotes     = setOf("\"'`")
	nameBytes  = setOf(alphanumerics + "_.-")
	base64Like = setOf(alphanumerics + "+/")
)

func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return isUpper(c) || isLower(c) }

func oneOf(c byte, members string) bool { return strings.IndexByte(members, c) >= 0 }

// byteAt reads a line break beyond both ends of the text.
func (s *scanner) byteAt(at int) byte {
	if at < 0 || at >= len(s.text) {
		return '\n'
	}
	return s.text[at]
}

func (s *scanner) has(at int, prefix string) bool {
	return at >= 0 && at+len(prefix) <= len(s.text) && string(s.text[at:at+len(prefix)]) == prefix
}

// skip returns the offset of the first byte from at on that is not in the set.
func (s *scanner) skip(at int, set *byteSet) int {
	for at < len(s.text) && set[s.text[at]] {
		at++
	}
	return at
}

// skipBack returns where the run of the set's bytes that ends at at starts.
func (s *scanner) skipBack(at int, set *byteSet) int {
	for at > 0 && set[s.text[at-1]] {
		at--
	}
	return at
}

// until returns the offset of the first byte from at on that is in the set, or the text's end.
func (s *scanner) until(at int, set *byteSet) int {
	for at < len(s.text) && !set[s.text[at]] {
		at++
	}
	return at
}

// ahead returns at most limit bytes from at on.
func (s *scanner) ahead(at, limit int) []byte {
	return s.text[min(at, len(s.text)):min(at+limit, len(s.text))]
}

// quoted reads the string literal that starts at at, if it ends on the same line.
func (s *scanner) quoted(at int) (span, bool) {
	quote := s.byteAt(at)
	if quote == '\\' && s.byteAt(at+1) == '"' { // JSON within a JSON string.
		end := s.until(at+2, escapedEnds)
		return span{at + 2, end, '"'}, s.has(end, `\"`)
	}
	if !quotes[quote] {
		return span{}, false
	}
	for end := at + 1; s.byteAt(end) != '\n'; end++ {
		switch c := s.text[end]; {
		case c == '\\' && s.byteAt(end+1) != '\n' && (quote != '\'' || s.place.syntax == code):
			end++
		case c == quote:
			return span{at + 1, end, quote}, true
		}
	}
	return span{}, false
}

var escapedEnds = setOf("\\\"\n")
