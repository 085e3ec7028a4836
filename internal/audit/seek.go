package audit

import (
	"bytes"
	"io"
)

// seekWindow is what one step of the search reads. It holds a few records.
const seekWindow = 8 << 10

// seek returns the start of a line before which the filter picks nothing. Within one file
// numbers and times never fall, since the log starts a new one when the clock steps back.
func (f Filter) seek(file io.ReaderAt, size int64) (start int64) {
	if f.After == 0 && f.Since.IsZero() {
		return 0
	}
	window := make([]byte, seekWindow)
	for end := size; end-start > seekWindow; {
		middle := start + (end-start)/2
		n, _ := file.ReadAt(window, middle) // After an error nothing is skipped, and reading reports it.
		partial, rest, _ := bytes.Cut(window[:n], []byte("\n"))
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		if record, ok := ParseRecord(line); ok && f.precedes(record) {
			start = middle + int64(len(partial)) + 1
		} else {
			end = middle
		}
	}
	return start
}

// precedes reports whether a record is older than all that the filter picks.
func (f Filter) precedes(r Record) bool { return r.Sequence <= f.After || r.Time.Before(f.Since) }
