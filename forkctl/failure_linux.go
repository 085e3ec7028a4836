package forkctl

import (
	"context"
	"slices"

	"github.com/moby/moby/api/types/container"

	"bulkhead/forkctl/stack"
	"bulkhead/internal/reference"
)

// maxFailures bounds the logs that one status reads.
const maxFailures = 10

// Failure is a container of a fork that does not work.
type Failure struct {
	*stack.Failure
	Container string
	// StandIns are the keys for which it got a stand-in.
	StandIns []string
}

// Failures looks at containers of a fork. It returns none for a grand, whose logs may hold its secrets.
func (r *Repo) Failures(ctx context.Context, containers []container.Summary) (failures []Failure) {
	l, record := r.running(), r.Record()
	if l == nil || record.Kind.IsGrand() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	for _, c := range containers {
		if failure := l.stack.FailureOf(ctx, c.ID, record.Created); failure != nil {
			failures = append(failures, Failure{failure, stack.Name(c), r.standInsOf(failure)})
		}
		if len(failures) == maxFailures || ctx.Err() != nil {
			break
		}
	}
	return failures
}

func (r *Repo) standInsOf(failure *stack.Failure) (keys []string) {
	state, _ := r.Secrets() // Without them, the remedy names no key.
	for _, s := range state.StandIns {
		if s.Key != "" && !s.Inherited && (reference.Names(failure.Settings, s.Key) || slices.Contains(failure.Mounts, reference.File(s.Key))) {
			keys = append(keys, s.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
