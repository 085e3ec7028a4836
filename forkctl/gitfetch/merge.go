package gitfetch

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"github.com/rogpeppe/go-internal/diff"
)

// An edit replaces the lines from up to to.
type edit struct {
	from, to int
	lines    []string
}

// edits returns what makes one text of another, line by line where as many come as go.
func edits(old, now []byte) (all []edit, _ error) {
	files, _, err := gitdiff.Parse(bytes.NewReader(diff.Diff("a", old, "b", now)))
	if err != nil || len(files) == 0 {
		return nil, err
	}
	for _, hunk := range files[0].TextFragments {
		at := max(0, int(hunk.OldPosition)-1)
		var removed, added []string
		for _, line := range append(hunk.Lines, gitdiff.Line{Op: gitdiff.OpContext}) {
			switch line.Op {
			case gitdiff.OpDelete:
				removed = append(removed, line.Line)
			case gitdiff.OpAdd:
				added = append(added, line.Line)
			default:
				if len(removed) != len(added) {
					all = append(all, edit{at, at + len(removed), added})
				} else {
					for i := range removed {
						if removed[i] != added[i] {
							all = append(all, edit{at + i, at + i + 1, added[i : i+1]})
						}
					}
				}
				at, removed, added = at+len(removed)+1, nil, nil
			}
		}
	}
	return all, nil
}

// merge returns committed with the edits that made fork of start. Where both have changed a line of
// start, the fork's stands, and the merge is not clean. Unlike in git, neighbouring lines are no conflict.
func merge(committed, start, fork []byte) (merged []byte, clean bool, _ error) {
	undo, undoErr := edits(start, committed)
	work, err := edits(start, fork)
	if err := cmp.Or(undoErr, err); err != nil {
		return nil, false, err
	}
	all, next := slices.Clone(work), 0
	clean = true
	for _, u := range undo {
		for next < len(work) && work[next].to < u.from {
			next++
		}
		apply := true
		for _, w := range work[next:] {
			if w.from > u.to {
				break
			}
			if u.from == u.to || w.from < u.to && u.from < w.to {
				apply, clean = false, clean && w.from == u.from && w.to == u.to && slices.Equal(w.lines, u.lines)
			}
		}
		if apply {
			all = append(all, u)
		}
	}
	slices.SortFunc(all, func(a, b edit) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	lines, at := slices.Collect(bytes.Lines(start)), 0
	for _, e := range append(all, edit{from: len(lines), to: len(lines)}) {
		merged = append(merged, bytes.Join(lines[at:e.from], nil)...)
		for _, line := range e.lines {
			if len(merged) > 0 && merged[len(merged)-1] != '\n' { // The committed text lacked its last line end.
				merged = append(merged, '\n')
			}
			merged = append(merged, line...)
		}
		at = e.to
	}
	return merged, clean, nil
}
