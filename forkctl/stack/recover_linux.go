package stack

import (
	"context"
	"errors"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
)

// recoveryDelay is how long a container gets to notice that the cause of its failure has been fixed.
const recoveryDelay = 5 * time.Second

// Recover is a second Resume, for after something may have fixed the problems of the first. It starts the containers
// that have crashed, and waits for them and for any others that are or were not ready. Containers that were stopped on
// purpose stay stopped, and Docker's earlier health results are ignored.
func (s *Stack) Recover(ctx context.Context, containers []catalog.Container, earlier []error, plan Plan) (problems []error, err error) {
	var again []catalog.Container
	for _, before := range containers {
		c, known := s.inspect(ctx, before.ID)
		if !known || before.Unhealthy || c.State.Paused {
			continue
		}
		i := slices.IndexFunc(earlier, func(problem error) bool {
			notReady, ok := errors.AsType[*NotReadyError](problem)
			return ok && notReady.id == before.ID
		})
		switch {
		case hasCrashed(c.State) && c.Config.Labels[oneOffLabel] != "True", c.State.Restarting, isUnhealthy(c.State), i >= 0 && c.State.Running:
			again = append(again, before)
		case i >= 0 && !IsPending(earlier[i]) && c.State.ExitCode != 0:
			problems = append(problems, earlier[i])
		}
	}
	plan.First, plan.Grace, plan.verdictsFrom = nil, 0, time.Now().Add(recoveryDelay)
	later, err := s.Resume(ctx, again, plan)
	return append(problems, later...), err
}

// Services lists the compose services that were started since the given time, in that order.
func (s *Stack) Services(ctx context.Context, since time.Time) ([]catalog.Container, error) {
	containers, err := s.List(ctx, true)
	var services []catalog.Container
	started := map[string]time.Time{}
	for _, summary := range containers {
		if c, known := s.inspect(ctx, summary.ID); known && isService(summary) && startedAt(c.State).After(since) {
			services, started[summary.ID] = append(services, catalog.Container{ID: summary.ID}), startedAt(c.State)
		}
	}
	slices.SortFunc(services, func(a, b catalog.Container) int { return started[a.ID].Compare(started[b.ID]) })
	return services, err
}
