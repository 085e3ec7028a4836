package review

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"github.com/rogpeppe/go-internal/diff"

	"bulkhead/internal/fault"
	"bulkhead/secretsfs/scan"
	"bulkhead/secretsfs/standin"
)

// StandInError lists files in which the fork wrote, rewrote or moved a line with a stand-in.
// Carried as they are, they would give the target a credential that does not work.
type StandInError struct {
	Paths []string
}

func (e *StandInError) Error() string {
	return "these would put a stand-in in the place of a real credential: " + Some(e.Paths)
}

func (e *StandInError) Unwrap() error {
	return fault.New(fault.Failed, "stand-in").
		Try("Take the stand-in out of those lines, or put them back as they were; or name each such file to carry it as it is, and then put the real value back yourself")
}

// StandIns are those of the fork whose files are carried. No real value is needed: the target's own text is kept.
type StandIns struct {
	Values []string
	// Named are the paths that the user has named, which are carried even with a StandInError.
	Named []string
}

// merger carries files that differ from the target's by their stand-ins.
type merger struct {
	StandIns
	needles *scan.Needles
	// written has the stand-ins that the fork's own lines hold, by path.
	written map[string][]string
}

func newMerger(standIns StandIns) *merger {
	return &merger{standIns, scan.NewNeedles(slices.Values(standIns.Values)), map[string][]string{}}
}

// replacedIn returns the stand-ins in old at whose places target has something else. It fails if they differ anywhere else.
func (m *merger) replacedIn(old, target []byte) (standIns []string, ok bool) {
	if len(old) != len(target) {
		return nil, false
	}
	restored := bytes.Clone(old)
	for _, value := range m.Values {
		for _, spelling := range standin.Spellings(value) {
			for at := 0; ; at += len(spelling) {
				further := bytes.Index(old[at:], []byte(spelling))
				if further < 0 {
					break
				}
				if at += further; !bytes.HasPrefix(target[at:], []byte(spelling)) {
					copy(restored[at:], target[at:at+len(spelling)])
					standIns = append(standIns, value)
				}
			}
		}
	}
	return standIns, bytes.Equal(restored, target)
}

// merge returns now, with the target's text for each line that the fork has not changed.
// It fails unless target is old but for its stand-ins.
func (m *merger) merge(path string, old, now, target []byte) (merged []byte, ok bool) {
	if _, ok := m.replacedIn(old, target); !ok {
		return nil, false
	}
	files, _, err := gitdiff.Parse(bytes.NewReader(diff.Diff("a", old, "b", now)))
	if err != nil || len(files) == 0 {
		return target, err == nil && bytes.Equal(old, now)
	}
	at, line := 0, int64(1)
	next := func() (oldLine, targetLine []byte) {
		start := at
		if end := bytes.IndexByte(old[at:], '\n'); end >= 0 {
			at += end + 1
		} else {
			at = len(old)
		}
		line++
		return old[start:at], target[start:at]
	}
	var added, removed, removedFromTarget []byte
	for _, hunk := range files[0].TextFragments {
		for line < hunk.OldPosition {
			_, kept := next()
			merged = append(merged, kept...)
		}
		for _, edit := range hunk.Lines {
			if edit.Op == gitdiff.OpAdd {
				merged, added = append(merged, edit.Line...), append(added, edit.Line...)
			} else if oldLine, targetLine := next(); edit.Op == gitdiff.OpContext {
				merged = append(merged, targetLine...)
			} else {
				removed, removedFromTarget = append(removed, oldLine...), append(removedFromTarget, targetLine...)
			}
		}
	}
	lost, _ := m.replacedIn(removed, removedFromTarget)
	for _, value := range lost {
		if strings.Contains(string(added), value) { // It may be too short to be a needle.
			m.written[path] = append(m.written[path], value)
		}
	}
	m.noteWritten(path, added)
	return append(merged, target[at:]...), true
}

func (m *merger) noteWritten(path string, text []byte) {
	matches, _ := m.needles.In(text, len(text)) // A text that was made to be costly gets no real value either.
	for _, match := range matches {
		if !slices.Contains(m.written[path], match.Value) {
			m.written[path] = append(m.written[path], match.Value)
		}
	}
}

// check returns the paths that carry a stand-in, or a StandInError.
func (m *merger) check() ([]string, error) {
	paths := slices.Sorted(maps.Keys(m.written))
	refused := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return slices.Contains(m.Named, path) })
	if len(refused) > 0 {
		return nil, &StandInError{refused}
	}
	return paths, nil
}

// reconcile looks for stand-ins in a change whose path has found in the target. If they are all that
// its old side differs from the target's by, it returns what is to be there instead of its new side.
func (m *merger) reconcile(f *Files, c Change, target Tree, found Node) (merged []byte, ok bool, _ error) {
	if len(m.Values) == 0 || c.Unread || c.Long || c.is(found, c.New) {
		return nil, false, nil
	}
	old, now, err := f.contents(c)
	if err != nil || !c.Old.isFile() || !found.sameAttributes(c.Old) || found.Size != c.Old.Size {
		m.noteWritten(c.Path, now)
		return nil, false, err
	}
	if !c.New.isFile() {
		now = nil
	}
	present, err := target.Content(c.Path, found)
	if err != nil || found.Sum == c.Old.Sum && !m.holdsAny(now) {
		return nil, false, err
	}
	merged, ok = m.merge(c.Path, old, now, present)
	return merged, ok && found.Sum != c.Old.Sum, nil
}

func (m *merger) holdsAny(text []byte) bool {
	matches, _ := m.needles.In(text, len(text))
	return len(matches) > 0
}
