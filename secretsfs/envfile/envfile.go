// Package envfile moves the values of a .env file out of it. All reading is
// compose-go's; this package only finds where each statement starts and ends.
// No error quotes the file.
package envfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
	bom         = "\uFEFF"
)

// ErrUTF16 is a file as PowerShell writes it.
var ErrUTF16 = errors.New("it is UTF-16, which compose cannot read; save it as UTF-8")

// File is a parsed .env file.
type File struct {
	bom        string
	statements []statement
	// Values are the variables as compose sees them.
	Values map[string]string
	// open are the variables whose value depends on one that the file does not set.
	open                        map[string]bool
	assignments, expanded, work int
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
	if text.IsUTF16(content) {
		return nil, ErrUTF16
	}
	if i := bytes.IndexByte(content, '\r'); i >= 0 && i < len(content)-1 && !bytes.Contains(content, []byte("\n")) {
		return nil, errors.New("its lines end in CR alone, which compose reads as one line; save it with LF or CRLF")
	}
	f := newFile()
	unmarked, marked := strings.CutPrefix(string(content), bom)
	if marked {
		f.bom = bom
	}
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
		case !unterminated:
			return nil, fmt.Errorf("line %d is not of the form NAME=value, or has a $ that needs single quotes", first+1)
		case last+1 == len(lines) || last-first == maxValueLines:
			return nil, fmt.Errorf("line %d has an unterminated quoted value", first+1)
		}
	}
	return f, nil
}

func newFile() *File { return &File{Values: map[string]string{}, open: map[string]bool{}} }

var errTooIntricate = errors.New("too many variables, quotes or comments within long values to be read in good time")

func (f *File) add(text string) error {
	if f.work += len(text) * (1 + strings.Count(text, "${")) * (1 + min(strings.Count(text, " #"), maxComments)); f.work > maxWork {
		return errTooIntricate
	}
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
