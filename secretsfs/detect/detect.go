// Package detect recognizes likely credentials: by the form that their issuer
// gives them, and by the name that they are stored under. It finds neither an
// unnamed random string nor anything encoded.
//
// Forks get a stand-in for each hit, so a false hit can break a fork. Therefore, the less a value's name and file
// suggest a credential, the more the value itself must look like one. docs/reference/scan-rules.md has the rules.
package detect

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/reference"
)

const (
	// ByName is the rule for a value that only its name gives away.
	ByName = "credential-name"
	// PrivateKey is the rule for a key that no random value can stand in for.
	PrivateKey = "private-key"

	inURL     = "password-in-url"
	inCommand = "password-in-command"
	inFile    = "password-file"
)

// Hit is one likely credential.
type Hit struct {
	Rule string
	// Name is the variable or setting that holds it, if that is known.
	Name string
	// Line and Offset say where in a file's content Value starts.
	Line, Offset int
	// Value is the credential's bytes as they stand in the text. It must not be shown.
	Value string
}

// InFile returns every credential in a text file, in order and without overlaps.
// The path has slashes, and is relative to a working folder, a volume or a layer. It is empty if it is not known.
func InFile(path string, content []byte) []Hit {
	if path == "" && isEnvFile(content) {
		path = ".env"
	}
	s := scanner{text: content, place: placeOf(path)}
	if s.place.role == thirdPartySample {
		return nil
	}
	s.passwordFile(path)
	hits := s.run()
	line, counted := 1, 0
	for i, hit := range hits {
		line += bytes.Count(content[counted:hit.Offset], []byte("\n"))
		hits[i].Line, counted = line, hit.Offset
	}
	return hits
}

// InVariable returns the credentials in one environment variable. Offsets are within the value.
func InVariable(name, value string) []Hit {
	s := scanner{text: []byte(value), place: variablePlace}
	s.named(ByName, name, variableNeeds(name), span{end: len(value), quote: '\''})
	hits := s.run()
	for i := range hits {
		hits[i].Name = name
	}
	return hits
}

// InArgs returns the credentials in a command line, including those in a script that is one of its arguments.
// Offsets are within the arguments joined by one byte.
func InArgs(args []string) []Hit {
	s := scanner{text: []byte(strings.Join(args, "\n")), place: variablePlace}
	words, at := make([]span, len(args)), 0
	for i, arg := range args {
		words[i] = span{at, at + len(arg), '\''}
		at += len(arg) + 1
	}
	s.arguments(words)
	return s.run()
}

// IsCredential reports whether a variable is one to keep in the store, however weak its value.
func IsCredential(name, value string) bool {
	if reference.In(value) {
		return false
	}
	isLiteral := value != "" && !isPlaceholder(value) && !isLocation(value)
	return (isLiteral && variableNeeds(name) == wordy) || len(InVariable(name, value)) > 0
}

// LineAt returns the number of the line that an offset is in.
func LineAt(content []byte, offset int) int { return 1 + bytes.Count(content[:offset], []byte("\n")) }

// A span is a part of the text. If it stood in quotes, they are outside it.
type span struct {
	start, end int
	quote      byte
}

// A scanner makes one pass over a text. Each keyword in it starts the rule that it belongs to.
type scanner struct {
	text  []byte
	place place
	// byForm take precedence over the hits byName that they overlap.
	byForm, byName []Hit

	// Each rule skips keywords before the offset that it has read up to, which keeps the pass linear.
	namesFrom, commandsFrom int
	formsFrom               map[*form]int
	word                    span
}

func (s *scanner) at(part span) string { return string(s.text[part.start:part.end]) }

func (s *scanner) run() []Hit {
	keywords().each(s.text, s)
	inOrder := func(a, b Hit) int { return cmp.Or(a.Offset-b.Offset, len(b.Value)-len(a.Value)) }
	slices.SortStableFunc(s.byForm, inOrder)
	slices.SortStableFunc(s.byName, inOrder)
	all := slices.Concat(s.byForm, s.byName)
	slices.SortStableFunc(all, func(a, b Hit) int { return a.Offset - b.Offset })

	var hits []Hit
	for _, hit := range all {
		if len(hits) == 0 || hit.Offset >= hits[len(hits)-1].end() {
			hits = append(hits, hit)
		} else {
			hits[len(hits)-1].merge(hit)
		}
	}
	for i, hit := range hits {
		if hit.Name == "" {
			hits[i].Name = nameBefore(s.text, hit.Offset)
		}
	}
	return hits
}

func (h Hit) end() int { return h.Offset + len(h.Value) }

// merge folds in a hit that starts within this one.
func (h *Hit) merge(inner Hit) {
	switch {
	case inner.Offset == h.Offset && len(inner.Value) > len(h.Value) && !strings.ContainsAny(inner.Value[len(h.Value):], "@,; "):
		h.Value = inner.Value // A form's pattern may know only the start of a newer token.
	case inner.Rule == PrivateKey, h.Rule == ByName && inner.Offset > h.Offset && strings.ContainsAny(h.Value[:inner.Offset-h.Offset], ":;"):
		*h = inner // The outer value is a connection string, and the rest of that must stay.
	}
	if inner.Offset == h.Offset {
		h.Name = cmp.Or(h.Name, inner.Name)
	}
}

var precedingName = lazy.Regexp(`(?:^|[^\w./-])([A-Za-z_][\w.-]*)["']?[ \t]*(?:=>|:=|[:=])[ \t]*["']?(?:[\w+:]+://[^\s:]*:)?$`)

// nameBefore returns the name that a value is assigned to, if any.
func nameBefore(text []byte, offset int) string {
	before := text[max(0, offset-120):offset]
	if found := precedingName().FindSubmatch(before[bytes.LastIndexByte(before, '\n')+1:]); found != nil {
		return string(found[1])
	}
	return ""
}
