// Package lazy puts off work that every command would otherwise do as it starts.
package lazy

import (
	"regexp"
	"sync"
)

// Pattern returns a regular expression, which it compiles the first time.
type Pattern func() *regexp.Regexp

// Regexp is for an expression that is long or has a count, such as {0,62}: one can take half a millisecond to compile.
func Regexp(expression string) Pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// MatchString reports whether text holds a match.
func (p Pattern) MatchString(text string) bool { return p().MatchString(text) }
