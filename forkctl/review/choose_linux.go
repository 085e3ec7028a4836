package review

import (
	"fmt"
	"path"
	"slices"

	"bulkhead/internal/fault"
)

// ErrBadPath is a named path that cannot be carried.
var ErrBadPath = fault.New(fault.Usage, "cannot be carried").Try("See which paths there are", "bulkhead", "repo", "diff", "--name", fault.Repo, "--stat")

// Dependent is a change that makes no sense without another that is held.
const Dependent Hold = "depends on what is held"

// Choice is what an apply takes of the changes, and what it leaves that it was asked for.
type Choice struct {
	Taken, Held []Change
}

// Choose picks the changes at and beneath the named paths, or all if there are
// none. A held file must be named itself; where only containers' writing holds
// it, a folder at or beneath their bind will do, and for one that was reverted, any
// folder but the top. written adds to Files.Written.
func (f *Files) Choose(named, written []string) (choice Choice, _ error) {
	named = slices.Sorted(slices.Values(named))
	if err := f.checkNamed(named); err != nil {
		return choice, err
	}
	written = slices.Concat(f.Written, written)
	slices.Sort(written)
	changes := slices.Clone(f.Changes)
	asked, taken := make([]bool, len(changes)), make([]bool, len(changes))
	for i := range changes {
		c := &changes[i]
		bind := innermost(written, c.Path)
		if c.Hold == "" && bind != "" {
			c.Hold = Written
		}
		name := innermost(named, c.Path)
		asked[i] = len(named) == 0 || name != ""
		byFolder := name != "" && (c.Hold == Written && within(name, bind) || c.Hold == Reverted && name != ".")
		taken[i] = asked[i] && c.Hold == "" || name == c.Path && !c.isSummary() || byFolder
	}
	followContents(changes, taken)
	missing := map[string]bool{}
	for i, c := range changes {
		taken[i] = taken[i] && !missing[path.Dir(c.Path)]
		if !taken[i] && c.New.IsFolder() && !c.Old.IsFolder() {
			missing[c.Path] = true
		}
		switch {
		case taken[i]:
			choice.Taken = append(choice.Taken, c)
		case asked[i] && c.Hold == "" && c.IsPlainFolder():
		case asked[i]:
			if c.Hold == "" || innermost(named, c.Path) == c.Path {
				c.Hold = Dependent
			}
			choice.Held = append(choice.Held, c)
		}
	}
	return choice, nil
}

// IsPlainFolder holds for a folder that came or went, with nothing else in its place.
func (c Change) IsPlainFolder() bool {
	return c.Kind() != Modified && (c.Old.IsFolder() || c.New.IsFolder())
}

// followContents makes a new folder come with the first file in it, and an old one go only with the last.
func followContents(changes []Change, taken []bool) {
	someTaken, someLeft := map[string]bool{}, map[string]bool{}
	for i, c := range slices.Backward(changes) {
		switch {
		case c.Old.IsFolder() && !c.New.IsFolder():
			taken[i] = taken[i] && !someLeft[c.Path]
		case c.New.IsFolder() && !c.Old.IsFolder() && someTaken[c.Path]:
			taken[i] = taken[i] || !c.Old.Exists() || c.Hold == ""
		case c.New.IsFolder() && !c.Old.Exists() && someLeft[c.Path]:
			taken[i] = false
		}
		if taken[i] {
			someTaken[path.Dir(c.Path)] = true
		} else {
			someLeft[path.Dir(c.Path)] = true
		}
	}
}

func (f *Files) checkNamed(named []string) error {
	if len(named) == 0 {
		return nil
	}
	known, final := map[string]bool{}, map[string]Hold{}
	for _, c := range f.Changes {
		if c.Hold.IsFinal() {
			final[c.Path] = c.Hold
		}
		for name := c.Path; !known[name]; name = path.Dir(name) {
			known[name] = true
		}
	}
	for _, name := range named {
		for above := name; above != path.Dir(above); above = path.Dir(above) {
			if hold := final[above]; hold != "" && (above == name || hold != Special) {
				return fmt.Errorf("%s %w: %s", Quote(name), ErrBadPath, hold)
			}
		}
		if !known[name] {
			return fmt.Errorf("%s %w: the diff has no such path", Quote(name), ErrBadPath)
		}
	}
	return nil
}
