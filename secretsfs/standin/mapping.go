// Package standin makes the random values that take the place of credentials in a fork.
//
// A stand-in has its credential's length, alphabet, punctuation and issuer's prefix. So it can be written over the
// credential in a file of any format, and passes the same format checks. Those properties of a credential are not
// hidden. Neither are a connection's host and user, the names of settings, or a JWT's claims.
package standin

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mapping gives each credential its one stand-in.
type Mapping map[string]string

// Within returns the credentials inside a connection string or a file of settings, as they stand there and decoded.
func Within(credential string) []string {
	m := Mapping{}
	m.For(credential)
	delete(m, strings.TrimSpace(credential))
	return slices.Collect(maps.Keys(m))
}

// Keep makes a credential, and those inside it, stand for themselves.
func (m Mapping) Keep(credential string) {
	credential = strings.TrimSpace(credential)
	m[credential] = credential
	for _, part := range Within(credential) {
		m[part] = part
	}
}

// Add gives a stand-in to each credential that has none, and to those inside it, such as a URL's
// password. Credentials that depend on each other must come in one call.
func (m Mapping) Add(credentials []string) {
	// A value may hold a shorter one, and a JWT may be signed by any.
	rank := func(value string) int {
		if jwt.MatchString(strings.TrimSpace(value)) {
			return 1 << 30
		}
		return len(value)
	}
	for _, credential := range slices.SortedFunc(slices.Values(credentials), func(a, b string) int { return cmp.Compare(rank(a), rank(b)) }) {
		m.For(credential)
	}
}

// For returns a credential's stand-in, which it makes if need be. White space around it stays.
func (m Mapping) For(credential string) string { return m.nested(credential, 0) }

// A password may be encoded, in a URL, in a file of settings. What is deeper or longer is taken as one value.
const (
	maxDepth      = 4
	maxStructured = 64 << 10
)

func (m Mapping) nested(credential string, depth int) string {
	core := strings.TrimSpace(credential)
	standIn, known := m[core]
	if !known && core != "" {
		standIn = m.generate(core, depth)
		m[core] = standIn
	}
	return strings.Replace(credential, core, standIn, 1)
}

func (m Mapping) generate(credential string, depth int) string {
	if depth == maxDepth || len(credential) > maxStructured {
		return scramble(credential)
	}
	if jwt.MatchString(credential) {
		return m.resign(credential)
	}
	if parts := partsOf(credential); len(parts) > 0 {
		standIn := []byte(credential)
		for _, part := range parts {
			copy(standIn[part.start:], m.nested(credential[part.start:part.end], depth+1))
		}
		return string(standIn)
	}
	// A URL holds a password encoded, and a database has it plain.
	if plain, err := url.PathUnescape(credential); err == nil && plain != credential && isPrintable(plain) {
		return encodeLike(credential, m.nested(plain, depth+1))
	}
	return m.withKnownParts(credential, scramble(credential))
}

// isPrintable is false for what comes of decoding a password that merely has a percent sign in it.
func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// encodeLike percent-encodes the bytes of plain at whose places model has an encoded one.
func encodeLike(model, plain string) string {
	var encoded strings.Builder
	for i := range len(plain) {
		if model[encoded.Len()] == '%' {
			fmt.Fprintf(&encoded, "%%%02X", plain[i])
		} else {
			encoded.WriteByte(plain[i])
		}
	}
	return encoded.String()
}

// withKnownParts keeps a value such as USER:PASSWORD in line with the stand-in of PASSWORD.
func (m Mapping) withKnownParts(credential, standIn string) string {
	const shortestPart = 8
	result := []byte(standIn)
	for _, field := range fieldPattern().FindAllStringIndex(credential, -1) {
		if part := credential[field[0]:field[1]]; len(part) >= shortestPart && m[part] != "" {
			copy(result[field[0]:], m[part])
		}
	}
	return string(result)
}
