package stack

import (
	"context"
	"errors"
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
	// yieldLimit is how long a container that is not urgent waits, to leave the CPUs to those that are.
	yieldLimit = 2 * time.Second
	// maxGrace is how far a health check's start period lengthens Plan.Grace.
	maxGrace = 30 * time.Second
)

// Pace is how Resume learns that a container is healthy.
type Pace int

const (
	// Patient relies on Docker's health status alone.
	Patient Pace = iota
	// Eager starts the urgent containers first, and runs the health checks itself instead of waiting a whole interval
	// for Docker. It is not for production, because Docker can kill a check that hangs and this package cannot.
	Eager
)

// Plan holds the options of Resume.
type Plan struct {
	Pace Pace
	// AfterStart, if set, runs after each start and before any wait. It reports whether it saw the container serve.
	AfterStart func(ctx context.Context, id string) bool
	// First are containers whose AfterStart returns before any other starts, but for those that they depend on.
	First []string
	// Grace, if set, is how long a health check is waited for. The container is then a problem that IsPending.
	Grace time.Duration

	verdictsFrom time.Time
}

// Resume starts containers again, each after those it depends on, and waits
// until they are ready. It goes on past those that fail, and returns their problems.
func (s *Stack) Resume(ctx context.Context, containers []catalog.Container, plan Plan) (problems []error, err error) {
	if len(containers) == 0 {
		return nil, nil
	}
	existing, err := s.List(ctx, true)
	if err != nil {
		return nil, err
	}
	var states []catalog.Container
	var summaries []container.Summary
	isFirst := func(c catalog.Container) bool { return slices.Contains(plan.First, c.ID) }
	others := slices.DeleteFunc(slices.Clone(containers), isFirst)
	for _, c := range append(slices.DeleteFunc(slices.Clone(containers), func(c catalog.Container) bool { return !isFirst(c) }), others...) {
		if i := slices.IndexFunc(existing, func(e container.Summary) bool { return e.ID == c.ID }); i >= 0 {
			states, summaries = append(states, c), append(summaries, existing[i])
		}
	}

	nodes := order(summaries)
	var first, urgent []*node
	for i, n := range nodes {
		if isFirst(states[i]) {
			first = append(first, n)
			n.goFirst()
		}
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
			if !n.isFirst {
				for _, other := range first {
					<-other.prepared
				}
				if plan.Pace == Eager && !n.isUrgent() {
					yieldTo(urgent)
				}
			}
			problems[i] = s.resume(ctx, n, states[i], plan, watched)
		})
	}
	all.Wait()
	return slices.DeleteFunc(problems, func(problem error) bool { return problem == nil }), context.Cause(ctx)
}

// hasDockerSocket reports whether a container may rely on Docker's health status of the others, as a reverse proxy
// does.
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

func (s *Stack) resume(ctx context.Context, n *node, before catalog.Container, plan Plan, watched bool) error {
	serve := sync.OnceFunc(func() { close(n.serving) })
	defer serve()
	name, since := Name(n.summary), time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, &NotReadyError{name, fmt.Sprintf("is not ready after %v", readyLimit), before.ID})
	defer cancel()
	err := s.start(ctx, n)
	close(n.started)
	n.answered = err == nil && plan.AfterStart != nil && plan.AfterStart(ctx, before.ID)
	close(n.prepared)
	switch {
	case err != nil:
		return err
	case before.Paused:
		_, err = s.ContainerPause(ctx, before.ID, client.ContainerPauseOptions{})
		return err
	case before.Unhealthy: // It was no better before.
		return nil
	}
	var grace time.Duration
	if plan.Grace > 0 && !n.isJob {
		grace = max(plan.Grace, min(n.check.startPeriod, maxGrace))
	}
	err = WithinGrace(ctx, grace, func(ctx context.Context) error {
		if plan.Pace == Eager && n.check.mayRunEarly() && !n.isJob && (n.healthAwaited || !watched) {
			return s.probeUntilReady(ctx, n, since, plan.verdictsFrom, func() bool { serve(); return !watched })
		}
		return s.waitUntilReady(ctx, before.ID, since, plan.verdictsFrom)
	})
	if errors.Is(err, errPending) {
		return &NotReadyError{name, errPending.Error(), before.ID}
	}
	return err
}

func (s *Stack) start(ctx context.Context, n *node) error {
	if _, err := s.ContainerStart(ctx, n.summary.ID, client.ContainerStartOptions{}); err != nil {
		return &NotReadyError{Name(n.summary), "did not start: " + strings.TrimPrefix(err.Error(), "Error response from daemon: "), n.summary.ID}
	}
	return nil
}
