package stack

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
)

const (
	// readyLimit is how long one resumed container holds up the others and the caller.
	readyLimit = 5 * time.Minute
	// yieldLimit is how long a container that is not urgent leaves the processors to those that are.
	yieldLimit = 2 * time.Second
)

// Pace is how Resume learns that a container is healthy.
type Pace int

const (
	// Patient goes by Docker's verdict alone.
	Patient Pace = iota
	// Eager starts first what there is more to wait for, and runs the health checks itself, where Docker would
	// let a whole interval pass. It is not for production: Docker can end a check that hangs, and we cannot.
	Eager
)

// Resume starts containers again, each after those it depends on, and waits
// until they are ready. It goes on past those that fail, and returns their problems.
func (s *Stack) Resume(ctx context.Context, containers []catalog.Container, pace Pace) (problems []error, err error) {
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

	nodes := order(summaries)
	var urgent []*node
	for _, n := range nodes {
		if n.check = s.healthCheckOf(ctx, n.summary.ID); n.isUrgent() {
			urgent = append(urgent, n)
		}
	}
	watched := slices.ContainsFunc(summaries, hasDockerSocket)
	problems = make([]error, len(nodes))
	var all sync.WaitGroup
	for i, n := range nodes {
		all.Go(func() {
			n.awaitNeeds()
			if pace == Eager && !n.isUrgent() {
				yieldTo(urgent)
			}
			problems[i] = s.resume(ctx, n, states[i], pace, watched)
		})
	}
	all.Wait()
	return slices.DeleteFunc(problems, func(problem error) bool { return problem == nil }), context.Cause(ctx)
}

// hasDockerSocket holds for a container that may go by Docker's verdicts on the others, as a router does.
func hasDockerSocket(c container.Summary) bool {
	return slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return path.Base(m.Source) == "docker.sock" })
}

// yieldTo lets the intervals of the health checks begin early, and pass while the rest start.
func yieldTo(urgent []*node) {
	limit := time.After(yieldLimit)
	for _, n := range urgent {
		select {
		case <-n.started:
		case <-limit:
			return
		}
	}
}

func (s *Stack) resume(ctx context.Context, n *node, before catalog.Container, pace Pace, watched bool) error {
	serve := sync.OnceFunc(func() { close(n.serving) })
	defer serve()
	name, since := Name(n.summary), time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, &NotReadyError{name, fmt.Sprintf("is not ready after %v", readyLimit)})
	defer cancel()
	err := s.start(ctx, n)
	close(n.started)
	switch {
	case err != nil:
		return err
	case before.Paused:
		_, err = s.ContainerPause(ctx, before.ID, client.ContainerPauseOptions{})
		return err
	case before.Unhealthy: // It was no better before.
		return nil
	case pace == Eager && n.check.mayRunEarly() && !n.isJob && (n.healthAwaited || !watched):
		return s.probeUntilReady(ctx, n, since, func() bool { serve(); return !watched })
	}
	return s.waitUntilReady(ctx, before.ID, since)
}

func (s *Stack) start(ctx context.Context, n *node) error {
	if _, err := s.ContainerStart(ctx, n.summary.ID, client.ContainerStartOptions{}); err != nil {
		return &NotReadyError{Name(n.summary), "did not start: " + strings.TrimPrefix(err.Error(), "Error response from daemon: ")}
	}
	return nil
}
