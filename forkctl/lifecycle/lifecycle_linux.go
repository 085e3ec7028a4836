// Package lifecycle is the state machine of a repo. Next compares the desired state, which is the
// stored record, with the observed one, and names the step that brings them closer.
//
// Commands, the recovery after a crash and the restart of a dead cell all repeat Next and its step until
// it returns Done. So an interrupted operation needs no code of its own: its intent is still stored.
package lifecycle

import "bulkhead/forkctl/catalog"

// CellState is the observed state of a repo's cell.
type CellState int

// The states of a cell.
const (
	Stopped CellState = iota
	// Closed has a dockerd that answers, but no caller is let in and no port is published.
	Closed
	Open
	// Ending has died, or was being stopped when the last daemon ended.
	Ending
)

// Observed is the part of a repo's state that is not stored.
type Observed struct {
	Cell CellState
	// Building is set while this process is creating the repo.
	Building bool
	// Frozen is set for a fork that must not start.
	Frozen bool
}

// Goal is what a caller needs beyond the stored state.
type Goal int

// The goals.
const (
	// Desired asks for nothing more.
	Desired Goal = iota
	// Consistent finishes only a removal or a reset, and starts nothing.
	Consistent
	// Dockerd needs a dockerd for Bulkhead's own use, and starts no container.
	Dockerd
	// Serving needs an open cell, even in a repo that may stay stopped.
	Serving
)

// Step is one transition.
type Step string

// The steps.
const (
	Done        Step = ""
	Destroy     Step = "destroy"
	MoveToTrash Step = "move to the trash"
	RollBack    Step = "roll back"
	FinishApply Step = "finish an apply"
	Stop        Step = "stop"
	Boot        Step = "boot"
	Prepare     Step = "prepare"
	OpenCell    Step = "open"
	Resume      Step = "resume containers"
	RunUpHook   Step = "run the up hook"
)

// MustRun holds for production that nobody took down. Forks wait to be used.
func MustRun(record catalog.Repo) bool {
	return record.Kind.IsGrand() && record.Desired == catalog.Up && record.Trashed.IsZero()
}

// Next returns the step to take now.
func Next(record catalog.Repo, observed Observed, goal Goal) Step {
	switch intent := record.Intent; {
	case intent.EndsInRemoval() && !observed.Building:
		return Destroy
	case !record.Trashed.IsZero():
		return Done
	case intent == catalog.Resetting:
		return RollBack
	case goal == Consistent:
		return Done
	case intent == catalog.Stopping, observed.Cell == Ending:
		return Stop
	case intent == catalog.Trashing:
		return MoveToTrash
	case intent == catalog.Applying:
		return FinishApply
	case observed.Frozen && observed.Cell != Closed:
		return Done
	case observed.Frozen:
		return Stop
	}

	needsCell := goal != Desired || MustRun(record) || record.Intent == catalog.Starting || observed.Cell == Open
	switch {
	case !needsCell && observed.Cell == Closed:
		return Stop
	case !needsCell:
		return Done
	case observed.Cell == Stopped:
		return Boot
	case goal == Dockerd:
		return Done
	case record.Unprepared:
		return Prepare
	case observed.Cell == Closed:
		return OpenCell
	case len(record.Resume) > 0 && !record.Desired.IsDown():
		return Resume
	case record.Intent == catalog.Starting:
		return RunUpHook
	}
	return Done
}
