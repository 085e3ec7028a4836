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

type resuming struct {
	catalog.Container
	summary container.Summary
	needs   []*resuming
	// started closes once it has been asked to start; ready, once it is healthy or has failed.
	started, ready chan struct{}
	problem        error
}

// Resume starts containers again, each after those it depends on, and waits
// until they are ready. It goes on past those that fail, and returns their problems.
func (s *Stack) Resume(ctx context.Context, containers []catalog.Container) (problems []error, err error) {
	existing, err := s.List(ctx, true)
	if err != nil {
		return nil, err
	}
	var plan []*resuming
	for _, c := range containers {
		if i := slices.IndexFunc(existing, func(e container.Summary) bool { return e.ID == c.ID }); i >= 0 {
			plan = append(plan, &resuming{Container: c, summary: existing[i], started: make(chan struct{}), ready: make(chan struct{})})
		}
	}
	order(plan)

	since := time.Now()
	var all sync.WaitGroup
	for _, r := range plan {
		all.Go(func() {
			defer close(r.ready)
			r.problem = s.resume(ctx, r, since)
		})
	}
	all.Wait()
	for _, r := range plan {
		if r.problem != nil {
			problems = append(problems, r.problem)
		}
	}
	return problems, context.Cause(ctx)
}

// order says what each container waits for: what compose recorded, or, where
// it recorded nothing, the container that started just before. Labels are
// anyone's to write, so an edge that would close a cycle is left out.
func order(plan []*resuming) {
	for i, r := range plan {
		for _, other := range plan {
			if r.dependsOn(other) && !other.reaches(r, map[*resuming]bool{}) {
				r.needs = append(r.needs, other)
			}
		}
		_, recorded := r.summary.Labels[dependsOnLabel]
		if !recorded && i > 0 && !plan[i-1].reaches(r, map[*resuming]bool{}) {
			r.needs = append(r.needs, plan[i-1])
		}
	}
}

func (r *resuming) dependsOn(other *resuming) bool {
	if r.summary.HostConfig.NetworkMode == "container:"+other.ID {
		return true
	}
	if r.summary.Labels[projectLabel] != other.summary.Labels[projectLabel] {
		return false
	}
	for dependency := range strings.SplitSeq(r.summary.Labels[dependsOnLabel], ",") {
		if service, _, _ := strings.Cut(dependency, ":"); service != "" && service == other.summary.Labels[serviceLabel] {
			return true
		}
	}
	return false
}

func (r *resuming) reaches(target *resuming, seen map[*resuming]bool) bool {
	if r == target {
		return true
	}
	if seen[r] {
		return false
	}
	seen[r] = true
	return slices.ContainsFunc(r.needs, func(next *resuming) bool { return next.reaches(target, seen) })
}

func (s *Stack) resume(ctx context.Context, r *resuming, since time.Time) error {
	for _, needed := range r.needs {
		if strings.Contains(","+r.summary.Labels[dependsOnLabel], ","+needed.summary.Labels[serviceLabel]+":service_started") {
			<-needed.started
		} else {
			<-needed.ready
		}
	}
	name := Name(r.summary)
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, &NotReadyError{name, fmt.Sprintf("is not ready after %v", readyLimit)})
	defer cancel()
	_, err := s.ContainerStart(ctx, r.ID, client.ContainerStartOptions{})
	close(r.started)
	switch {
	case err != nil:
		return &NotReadyError{name, "did not start: " + strings.TrimPrefix(err.Error(), "Error response from daemon: ")}
	case r.Paused:
		_, err = s.ContainerPause(ctx, r.ID, client.ContainerPauseOptions{})
		return err
	case r.Unhealthy: // It was no better before.
		return nil
	default:
		return s.waitUntilReady(ctx, r.ID, since)
	}
}
