//go:build linux

package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	"bulkhead/internal/fault"
)

// An action is what a client asks of a repo.
type action string

const (
	write       action = "write"
	read        action = "read"
	setSecret   action = "set a secret"
	listSecrets action = "list secrets"
	fork        action = "fork"
	checkpoint  action = "checkpoint"
	reset       action = "reset"
	remove      action = "delete"
	undelete    action = "undelete"
	up          action = "up"
	down        action = "down"
	diff        action = "diff"
	apply       action = "apply"
	backUp      action = "backup"
	lift        action = "lift"
)

// An event is one call, with its answer.
type event struct {
	Action action
	Repo   string
	Child  string // The new fork.
	From   string // The checkpoint that is forked or reset to.
	Word   string // What is written, applied or lifted.
	Source string // The fork that an apply takes Word from. Repo is its parent.
	Digest string // What a diff returned, and an apply passes.

	Failure fault.Code
	Made    string // The new checkpoint.
	Seen    string // The words that were read, in order. For a diff, those that were added.
	Backup  string // The new snapshot.
}

// A world gives the words that each repo, checkpoint (REPO@ID) and deleted repo (REPO@trash) holds.
type world map[string]string

func words(text ...string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.Join(text, " "))))), " ")
}

// A model is the promise about one kind of data: each call takes effect whole, at one instant, or not at
// all, and changes no repo but its own. Files and secrets have one each, since a checkpoint takes them in turn.
type model struct {
	name      string
	add, get  []action
	inherited bool
}

var models = []model{
	{"files", []action{write, apply}, []action{read, backUp, diff}, true},
	{"secrets", []action{setSecret, lift}, []action{listSecrets}, false},
}

// next returns each world that can follow from e, and none if e cannot happen in w.
func (m model) next(w world, e event) []any {
	held, exists := w[e.Repo]
	after, adds := maps.Clone(w), slices.Contains(m.add, e.Action)
	if e.Action == diff {
		e.Seen = words(e.Seen, w[e.Repo+"@start"])
	}
	switch {
	case e.Failure == fault.NotFound && e.From == "" && e.Source == "" && e.Action != undelete && exists:
		return nil
	case e.Failure != "" && adds && exists: // It may have been cut off after it wrote.
		after[e.Repo] = words(held, e.Word)
		return []any{w, after}
	case e.Failure != "", e.Action == remove && !exists: // A fork that is being made can be deleted.
		return []any{w}
	case exists == (e.Action == undelete), slices.Contains(m.get, e.Action) && e.Seen != held:
		return nil
	}
	source, found := held, true
	if e.From != "" {
		source, found = w[e.Repo+"@"+e.From]
	}
	if _, taken := w[e.Child]; taken || !found {
		return nil
	}
	if e.Made != "" {
		after[e.Repo+"@"+e.Made] = held
	}
	if adds {
		after[e.Repo] = words(held, e.Word)
	}
	switch e.Action {
	case fork:
		if !m.inherited {
			source = ""
		}
		after[e.Child], after[e.Child+"@start"] = source, source
	case reset:
		after[e.Repo] = source
	case remove:
		after[e.Repo+"@trash"] = held
		delete(after, e.Repo)
	case undelete:
		after[e.Repo] = w[e.Repo+"@trash"]
	}
	return []any{after}
}

// explains reports whether the calls, which began with an empty grand, have an order that keeps the promise.
func (m model) explains(grand string, history []porcupine.Operation) bool {
	// Each checkpoint multiplies the worlds to search, so those that no call went back to are left out.
	used := map[string]bool{}
	for _, op := range history {
		used[op.Input.(event).From] = true
	}
	step := func(state, input, _ any) []any {
		e := input.(event)
		if !used[e.Made] {
			e.Made = ""
		}
		return m.next(state.(world), e)
	}
	promise := porcupine.NondeterministicModel{
		Init:  func() []any { return []any{world{grand: ""}} },
		Step:  step,
		Equal: func(a, b any) bool { return maps.Equal(a.(world), b.(world)) },
	}
	return porcupine.CheckOperations(promise.ToModel(), history)
}

func TestModelFindsFaults(t *testing.T) {
	forked := []event{{Action: write, Repo: "g", Word: "a"}, {Action: fork, Repo: "g", Child: "g:f"}, {Action: write, Repo: "g:f", Word: "b"}}
	for name, c := range map[string]struct {
		last event
		good bool
	}{
		"the parent is as it was":     {event{Action: read, Repo: "g", Seen: "a"}, true},
		"the fork has both":           {event{Action: read, Repo: "g:f", Seen: "a b"}, true},
		"the fork changed its parent": {event{Action: read, Repo: "g", Seen: "a b"}, false},
		"the fork lacks a commit":     {event{Action: read, Repo: "g:f", Seen: "b"}, false},
		"the parent is gone":          {event{Action: read, Repo: "g", Failure: fault.NotFound}, false},
		"a diff has what was added":   {event{Action: diff, Repo: "g:f", Seen: "b"}, true},
		"a diff misses a write":       {event{Action: diff, Repo: "g:f"}, false},
		"a backup misses a write":     {event{Action: backUp, Repo: "g"}, false},
		"a name is given twice":       {event{Action: fork, Repo: "g", Child: "g:f"}, false},
	} {
		var history []porcupine.Operation
		for i, e := range append(forked, c.last) {
			history = append(history, porcupine.Operation{Input: e, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if got := models[0].explains("g", history); got != c.good {
			t.Errorf("%s: explained is %v", name, got)
		}
	}
}
