package scan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"bulkhead/internal/tree"
	"bulkhead/secretsfs/standin"
)

// Replacer writes stand-ins over credentials.
type Replacer struct {
	standIns map[string]string
	needles  *Needles
}

// NewReplacer takes the stand-in of each credential, and the query that says which count everywhere.
func NewReplacer(standIns map[string]string, query Query) Replacer {
	replaced := Query{}
	for value, search := range query {
		if standIns[value] != "" {
			replaced[value] = search
		}
	}
	return Replacer{standIns, replaced.Needles()}
}

// Replaces reports whether a value has a stand-in.
func (r Replacer) Replaces(value string) bool { return r.standIns[value] != "" }

// InText returns text with a stand-in at each of the hits.
func (r Replacer) InText(text string, hits []Hit) string {
	edited := []byte(text)
	for _, hit := range hits {
		copy(edited[hit.Offset:], r.standIns[hit.Value])
	}
	return string(edited)
}

// InFile overwrites the hits that have an offset, and every copy of a value that counts everywhere.
// The file keeps its length, inode and times.
func (r Replacer) InFile(ctx context.Context, entry tree.Entry, hits []Hit) error {
	return entry.Open(os.O_RDWR, func(file *os.File) error {
		err := entry.Windows(ctx, r.needles.longest, func(window tree.Window) error {
			matches, err := r.needles.In(window.Bytes, window.Own)
			if err != nil {
				return err
			}
			// The longest last, so that a value which holds another ends up as its own stand-in.
			slices.SortFunc(matches, func(a, b Match) int { return cmp.Compare(a.Length, b.Length) })
			for _, match := range matches {
				standIn := standin.Spellings(r.standIns[match.Value])[match.Spelling]
				if len(standIn) != match.Length {
					return errors.New("a credential is encoded there in a way that no stand-in fits")
				}
				if _, err := file.WriteAt([]byte(standIn), window.Offset+int64(match.Offset)); err != nil {
					return err
				}
			}
			return nil
		})
		for _, hit := range hits {
			if err == nil && hit.Offset >= 0 {
				_, err = file.WriteAt([]byte(r.standIns[hit.Value]), int64(hit.Offset))
			}
		}
		return err
	})
}
