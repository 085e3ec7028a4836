package gitfetch

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"bulkhead/forkctl/review"
	"bulkhead/internal/fault"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs/standin"
)

// longStandIn is the length from which a stand-in is known wherever it occurs.
const longStandIn = 8

// StandInError lists files that would bring a stand-in, or a reference in the place of a value, into the branch.
type StandInError struct{ Paths []string }

func (e *StandInError) Error() string {
	return "these would bring a stand-in into the branch, or are too large to be checked: " + review.Some(e.Paths)
}

func (e *StandInError) Unwrap() error { return errStandIn }

var errStandIn = fault.New(fault.Failed, "a stand-in").
	Try("Put those lines back as they were, in each of the fork's commits; or add --as-is for each file, and put the real value back yourself")

// restorer takes out of the fork's files what was different from the commit at the starting point already.
type restorer struct {
	git
	committed, start map[string]entry
	standIns, asIs   []string
	known            map[string]map[entry]entry
	// refused have a stand-in. In restored all that was uncommitted is taken out, and in mixed some is left.
	// untracked were not in git at the starting point, and stay out of it.
	refused, restored, mixed, untracked map[string]bool
}

func (r *restorer) restore(path string, fork entry) (result entry, err error) {
	result, known := r.known[path][fork]
	if known {
		return result, nil
	}
	if slices.Contains(r.asIs, path) || fork == r.committed[path] {
		return fork, nil
	}
	if result, err = r.takeOut(path, fork); err == nil && result.id != r.committed[path].id {
		err = r.check(path, result)
	}
	if errors.Is(err, errTooLarge) {
		r.refused[path], err = true, nil
	}
	if r.known[path] == nil {
		r.known[path] = map[entry]entry{}
	}
	r.known[path][fork] = result
	return result, err
}

func (r *restorer) takeOut(path string, fork entry) (entry, error) {
	committed, start := r.committed[path], r.start[path]
	switch {
	case start == committed || fork.mode == modeSubmodule || committed.mode == modeSubmodule:
		return fork, nil
	case fork == start:
		r.restored[path] = true
		return committed, nil
	case fork == entry{}:
		return fork, nil
	case committed == entry{}: // It may be production's data, which nobody meant to be in git.
		r.untracked[path] = true
		return committed, nil
	case !committed.isFile() || !start.isFile() || !fork.isFile():
		r.mixed[path] = true
		return fork, nil
	}
	if fork.mode == start.mode {
		fork.mode = committed.mode
	}
	committedText, committedErr := r.read(committed)
	startText, startErr := r.read(start)
	forkText, err := r.read(fork)
	if err := cmp.Or(committedErr, startErr, err); err != nil || start.id == committed.id {
		return fork, err
	}
	if bytes.IndexByte(startText, 0) >= 0 {
		r.mixed[path] = true
		return fork, nil
	}
	merged, clean, err := merge(committedText, startText, forkText)
	if !clean {
		r.mixed[path] = true
	}
	if err != nil || bytes.Equal(merged, forkText) {
		return fork, err
	}
	r.restored[path] = true
	fork.id, err = r.feed(bytes.NewReader(merged), "hash-object", "-w", "--no-filters", "--stdin")
	return fork, err
}

func (r *restorer) check(path string, result entry) error {
	if len(r.standIns) == 0 && r.start[path] == r.committed[path] {
		return nil
	}
	text, err := r.read(result)
	if err != nil {
		return err
	}
	// What could be chance, or the fork's own use of a secret, counts only if it was put in this file, or in one that this may be a move of.
	var anywhere, inPlace []string
	for _, key := range reference.Keys(string(text)) {
		inPlace = append(inPlace, reference.To(key))
	}
	for _, value := range r.standIns {
		if len(value) >= longStandIn {
			anywhere = append(anywhere, standin.Spellings(value)...)
		} else {
			inPlace = append(inPlace, value)
		}
	}
	in := func(text []byte) func(string) bool {
		return func(mark string) bool { return bytes.Contains(text, []byte(mark)) }
	}
	if !slices.ContainsFunc(slices.Concat(anywhere, inPlace), in(text)) {
		return nil
	}
	committed, err := r.read(r.committed[path])
	isNew := func(mark string) bool { return in(text)(mark) && !in(committed)(mark) }
	refused := slices.ContainsFunc(anywhere, isNew)
	for origin, start := range r.start {
		if refused || err != nil || start == r.committed[origin] || origin != path && r.committed[path] != (entry{}) {
			continue
		}
		startText, startErr := r.read(start)
		committedText, committedErr := r.read(r.committed[origin])
		refused = slices.ContainsFunc(inPlace, func(mark string) bool { return isNew(mark) && in(startText)(mark) && !in(committedText)(mark) })
		err = cmp.Or(startErr, committedErr)
	}
	if refused {
		r.refused[path] = true
	}
	return err
}
