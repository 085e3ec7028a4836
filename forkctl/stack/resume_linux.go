package stack

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
)

// readyLimit is how long one resumed container holds up the others and the caller.
const readyLimit = 5 * time.Minute

// Resume starts containers again, each after those it depends on, and waits
// until Docker calls them ready. It goes on past those that fail, and returns their problems.
func (s *Stack) Resume(ctx context.Context, containers []catalog.Container) (problems []error, err error) {
	existing, err := s.List(ctx, true)
	if err != nil {
		return nil, err
	}
	var states []catalog.Container
	var summaries []container.Summary
	for _, c := range containers {
		if i := slices.IndexFunc(existing, func(e container.Summary) bool { return e.ID == c.ID }); i >= 0 {
			states, summaries = append(states, c), append(summaries, existing[i])
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := newTurns(ctx)
	problems = make([]error, len(states))
	var all sync.WaitGroup
	for i, n := range order(summaries) {
		all.Go(func() { problems[i] = s.resume(ctx, n, states[i], queue) })
	}
	all.Wait()
	return slices.DeleteFunc(problems, func(problem error) bool { return problem == nil }), context.Cause(ctx)
}

func (s *Stack) resume(ctx context.Context, n *node, before catalog.Container, queue turns) error {
	serve := sync.OnceFunc(func() { close(n.serving) })
	defer serve()
	check := s.healthCheckOf(ctx, before.ID)
	for _, needed := range n.needs {
		if n.awaitsHealthOf(needed) {
			<-needed.serving
		} else {
			<-needed.started
		}
	}
	turn := queue.await(ctx, n.awaited || check.exists())
	name, since := Name(n.summary), time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, &NotReadyError{name, fmt.Sprintf("is not ready after %v", readyLimit)})
	defer cancel()
	_, err := s.ContainerStart(ctx, before.ID, client.ContainerStartOptions{})
	close(turn)
	close(n.started)
	switch {
	case err != nil:
		return &NotReadyError{name, "did not start: " + strings.TrimPrefix(err.Error(), "Error response from daemon: ")}
	case before.Paused:
		_, err = s.ContainerPause(ctx, before.ID, client.ContainerPauseOptions{})
		return err
	case before.Unhealthy: // It was no better before.
		return nil
	case s.Eager && n.healthAwaited && check.exists():
		go func() {
			if s.probeUntilHealthy(ctx, before.ID, check) {
				serve()
			}
		}()
	}
	return s.waitUntilReady(ctx, before.ID, since)
}
