// Package envfile moves the values of a .env file out of it. All reading is
// compose-go's; this package only finds where each statement starts and ends.
// No error quotes the file.
package envfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/reference"
)

// Name is the file that compose reads by itself.
const Name = ".env"

const (
	// MaxSize is the largest file that is read.
	MaxSize       = 1 << 20
	maxValueLines = 2000
	// maxVariables and maxExpanded bound the work, since each line can double the one before.
	maxVariables = 2000
	maxExpanded  = 4 << 20
	maxComments  = 100
	bom          = "\uFEFF"
)

// File is a parsed .env file.
type File struct {
	bom        string
	statements []statement
	// Values are the variables as compose sees them.
	Values map[string]string
	// open are the variables whose value depends on one that the file does not set.
	open                  map[string]bool
	assignments, expanded int
}

// A statement is whole lines. key is empty for a comment.
type statement struct {
	text, key string
}

var assignment = regexp.MustCompile(`^\s*(?:export\s+)?([^\s=:#]+)[ \t]*[=:][ \t]*`)

// Parse reads a file.
func Parse(content []byte) (*File, error) {
	if len(content) > MaxSize {
		return nil, errors.New("it is over the limit of 1 MiB")
	}
	f := &File{Values: map[string]string{}, open: map[string]bool{}}
	text, marked := strings.CutPrefix(string(content), bom)
	if marked {
		f.bom = bom
	}
	lines := slices.Collect(strings.Lines(text))
	for first, last := 0, 0; first < len(lines); last++ {
		err := f.add(strings.Join(lines[first:last+1], ""))
		switch unterminated := err != nil && strings.Contains(err.Error(), "unterminated quoted value"); {
		case f.assignments > maxVariables || f.expanded > maxExpanded:
			return nil, fmt.Errorf("by line %d it has over %d variables, or they expand to over 4 MiB", first+1, maxVariables)
		case err == nil:
			first = last + 1
		case !unterminated:
			return nil, fmt.Errorf("line %d is not of the form NAME=value, or has a $ that needs single quotes", first+1)
		case last+1 == len(lines) || last-first == maxValueLines:
			return nil, fmt.Errorf("line %d has an unterminated quoted value", first+1)
		}
	}
	return f, nil
}

func (f *File) add(text string) error {
	isOpen := false
	values, err := dotenv.UnmarshalWithLookup(text, func(name string) (string, bool) {
		value, set := f.Values[name]
		isOpen = isOpen || !set || f.open[name]
		if f.expanded += len(value); f.expanded > maxExpanded {
			return "", true
		}
		if !set { // Whatever the sandbox may have; ${NAME:?} must not fail on it.
			return "?", true
		}
		return value, true
	})
	if err != nil {
		return err
	}
	s := statement{text: text}
	if found := assignment.FindStringSubmatch(text); found != nil {
		s.key = found[1]
		f.assignments++
	}
	for key, value := range values {
		f.Values[key], f.open[key] = value, isOpen
	}
	f.statements = append(f.statements, s)
	return nil
}

// Credentials returns the variables that look like credentials, but not those
// that merely repeat another, as a URL does with ${PASSWORD}.
func (f *File) Credentials() (keys []string) {
	for _, s := range f.statements {
		if slices.Contains(keys, s.key) || !detect.IsCredential(s.key, f.Values[s.key]) {
			continue
		}
		if !strings.Contains(s.text, "$") {
			keys = append(keys, s.key)
		} else if rest, err := Parse(f.rewrite(keys)); err != nil || !reference.In(rest.Values[s.key]) {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// Lifted returns the keys that the file refers to.
func (f *File) Lifted() (keys []string) {
	for _, value := range f.Values {
		keys = append(keys, reference.Keys(value)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Obstacle says why a variable cannot be lifted, or returns "".
func (f *File) Obstacle(key string) string {
	switch value, set := f.Values[key]; {
	case !set || value == "":
		return "the file gives it no value"
	case !reference.ValidKey(key):
		return "a secret's name has only letters, digits and underscores"
	case f.open[key]:
		return "its value names a variable that the file does not set (put it in single quotes if the $ is meant as it stands)"
	case reference.In(value):
		return "it refers to a secret already"
	}
	if problem := secretsfs.AsEnv.Problem([]byte(f.Values[key])); problem != "" {
		return "its value " + problem
	}
	return ""
}

// Lift returns the file with references for the keys' values, and otherwise as it was.
func (f *File) Lift(keys []string) (content []byte, after *File, err error) {
	content = f.rewrite(keys)
	if after, err = Parse(content); err != nil {
		return nil, nil, err
	}
	resolved := maps.Clone(after.Values)
	for name, value := range resolved {
		resolved[name] = reference.Expand(value, func(key string) string {
			if slices.Contains(keys, key) {
				return f.Values[key]
			}
			return reference.To(key)
		})
	}
	if !maps.Equal(resolved, f.Values) || slices.ContainsFunc(keys, func(key string) bool { return after.Values[key] != reference.To(key) }) {
		return nil, nil, errors.New("references would change its meaning: set each variable once, on a line of its own")
	}
	return content, after, nil
}

func (f *File) rewrite(keys []string) []byte {
	content := []byte(f.bom)
	for _, s := range f.statements {
		if slices.Contains(keys, s.key) {
			s.text = assignment.FindString(s.text) + reference.To(s.key) + s.tail()
		}
		content = append(content, s.text...)
	}
	return content
}

// tail is what follows the value: a comment, and the line's end.
func (s statement) tail() string {
	anything := func(string) (string, bool) { return "?", true }
	whole, _ := dotenv.UnmarshalWithLookup(s.text, anything) // It was read before.
	for at, tries := len(assignment.FindString(s.text)), 0; ; at, tries = at+1, tries+1 {
		next := strings.Index(s.text[at:], " #")
		if next < 0 || tries == maxComments {
			return s.text[len(strings.TrimRight(s.text, "\r\n")):]
		}
		at += next
		if before, err := dotenv.UnmarshalWithLookup(s.text[:at], anything); err == nil && maps.Equal(before, whole) {
			return s.text[at:]
		}
	}
}
