// Package envfile moves the values of an env file out of it. All reading of the .env
// format is compose-go's; this package only finds where each statement starts and ends.
// No error quotes the file.
package envfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/internal/text"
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
	// maxWork bounds the bytes that compose-go goes over, which it does again for each ${ of a value.
	maxWork     = 32 << 20
	maxComments = 100
)

// ErrUTF16 is a file as PowerShell writes it.
var ErrUTF16 = errors.New("it is UTF-16, which compose cannot read; save it as UTF-8")

// File is a parsed env file.
type File struct {
	raw bool
	// outer are variables that take precedence where a value names one.
	outer      map[string]string
	bom        string
	statements []statement
	// Values are the variables as compose sees them.
	Values map[string]string
	// open are the variables whose value depends on one that the file does not set.
	open map[string]bool
	// derived are the variables whose value names another.
	derived                     map[string]bool
	assignments, expanded, work int
}

// A statement is whole lines. key is empty for a comment.
type statement struct {
	text, key string
}

var assignment = regexp.MustCompile(`^\s*(?:export\s+)?([^\s=:#]+)[ \t]*[=:][ \t]*`)

// Parse reads a file in the .env format.
func Parse(content []byte) (*File, error) { return ParseWith(content, nil) }

// ParseWith reads an env_file in the .env format, whose values may name the project's variables.
func ParseWith(content []byte, outer map[string]string) (*File, error) {
	return (&File{outer: outer}).parse(content)
}

// ParseRaw reads an env_file with `format: raw`, in which a value is the rest of its line.
func ParseRaw(content []byte) (*File, error) { return (&File{raw: true}).parse(content) }

// parse returns a new file in the format of this one.
func (f *File) parse(content []byte) (*File, error) {
	if len(content) > MaxSize {
		return nil, errors.New("it is over the limit of 1 MiB")
	}
	if text.IsUTF16(content) {
		return nil, ErrUTF16
	}
	if i := bytes.IndexByte(content, '\r'); i >= 0 && i < len(content)-1 && !bytes.Contains(content, []byte("\n")) {
		return nil, errors.New("its lines end in CR alone, which compose reads as one line; save it with LF or CRLF")
	}
	f = f.empty()
	unmarked := text.TrimBOM(string(content))
	f.bom = string(content[:len(content)-len(unmarked)])
	lines := slices.Collect(strings.Lines(unmarked))
	for first, last := 0, 0; first < len(lines); last++ {
		if last > first && last+1 < len(lines) && last-first < maxValueLines && !strings.ContainsAny(lines[last], `"'`) {
			continue // No quoted value ends here.
		}
		err := f.add(strings.Join(lines[first:last+1], ""))
		switch unterminated := err != nil && strings.Contains(err.Error(), "unterminated quoted value"); {
		case f.assignments > maxVariables || f.expanded > maxExpanded:
			return nil, fmt.Errorf("by line %d it has over %d variables, or they expand to over 4 MiB", first+1, maxVariables)
		case errors.Is(err, errTooIntricate):
			return nil, fmt.Errorf("by line %d it has %w", first+1, err)
		case err == nil:
			first = last + 1
		case f.raw:
			return nil, fmt.Errorf("line %d is not UTF-8 text of the form NAME=value", first+1)
		case !unterminated:
			return nil, fmt.Errorf("line %d is not of the form NAME=value, or has a $ that needs single quotes", first+1)
		case last+1 == len(lines) || last-first == maxValueLines:
			return nil, fmt.Errorf("line %d has an unterminated quoted value", first+1)
		}
	}
	return f, nil
}

func (f *File) empty() *File {
	return &File{raw: f.raw, outer: f.outer, Values: map[string]string{}, open: map[string]bool{}, derived: map[string]bool{}}
}

// addRaw follows the rules of `docker run --env-file`.
func (f *File) addRaw(line string) error {
	statement := statement{text: line}
	trimmed := strings.TrimLeftFunc(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), unicode.IsSpace)
	key, value, assigns := strings.Cut(trimmed, "=")
	switch {
	case trimmed == "" || trimmed[0] == '#':
	case key == "" || strings.ContainsAny(key, " \t") || !utf8.ValidString(line):
		return errors.New("not an assignment")
	case assigns:
		f.assignments++
		statement.key, f.Values[key] = key, value
	}
	f.statements = append(f.statements, statement)
	return nil
}

var errTooIntricate = errors.New("too many variables, quotes or comments within long values to be read within the time limit")

func (f *File) add(text string) error {
	if f.raw {
		return f.addRaw(text)
	}
	if f.work += len(text) * (1 + strings.Count(text, "${")) * (1 + min(strings.Count(text, " #"), maxComments)); f.work > maxWork {
		return errTooIntricate
	}
	isOpen, isDerived := false, false
	values, err := dotenv.UnmarshalWithLookup(text, func(name string) (string, bool) {
		value, set := f.outer[name]
		if !set {
			value, set = f.Values[name]
		}
		isOpen, isDerived = isOpen || !set || f.open[name], true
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
		f.Values[key], f.open[key], f.derived[key] = value, isOpen, isDerived
	}
	f.statements = append(f.statements, s)
	return nil
}
