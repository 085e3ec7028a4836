// Package filesync decides what `repo sync` leaves alone, and speaks rsync's formats.
// Paths are clean, slash-separated, and relative to the folder that is copied, which is ".".
package filesync

import (
	"regexp"
	"strconv"
	"strings"
)

// OutputFormat makes rsync print what ParseChanges reads.
const OutputFormat = "--out-format=%i %n"

// The kinds of Change.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// Change is what rsync does to one path at the destination.
type Change struct {
	Kind     string
	Path     string
	IsFolder bool
}

var (
	itemized = regexp.MustCompile(`^(\*deleting +|[<>ch.][fdL]\S{7,9} )(.+)$`)
	escaped  = regexp.MustCompile(`\\#[0-3][0-7]{2}`)
)

// ParseChanges reads rsync's output. It leaves out notices, and folders of which only the time differs.
func ParseChanges(output string) (changes []Change) {
	for line := range strings.Lines(output) {
		found := itemized.FindStringSubmatch(strings.TrimSuffix(line, "\n"))
		if found == nil {
			continue
		}
		flags, name := found[1], found[2]
		change := Change{Kind: Modified}
		switch {
		case flags[0] == '*':
			// The column is 11 wide, and a name may begin with a space.
			change.Kind, name = Deleted, flags[min(len(flags), len("*deleting   ")):]+name
		case flags[2] == '+':
			change.Kind = Added
		case flags[1] == 'd' && !strings.Contains(flags, "p"):
			continue
		}
		change.Path, change.IsFolder = strings.CutSuffix(escaped.ReplaceAllStringFunc(name, unescape), "/")
		changes = append(changes, change)
	}
	return changes
}

func unescape(sequence string) string {
	value, _ := strconv.ParseUint(sequence[2:], 8, 8) // The pattern admits only a byte.
	return string([]byte{byte(value)})
}
