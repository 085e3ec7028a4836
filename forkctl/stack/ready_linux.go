package stack

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/internal/fault"
)

const (
	projectLabel   = "com.docker.compose.project"
	serviceLabel   = "com.docker.compose.service"
	oneOffLabel    = "com.docker.compose.oneoff"
	dependsOnLabel = "com.docker.compose.depends_on"

	// maxRestarts is how often a container may crash while it is waited for.
	maxRestarts = 5
)

// NotReadyError is a container that failed instead of becoming ready.
type NotReadyError struct {
	Container, Reason string
	id                string
}

// errPending is a container whose health check had neither passed nor failed when its grace ended.
var errPending = errors.New("is not healthy yet")

// IsPending reports whether a problem is only that of a grace which has ended.
func IsPending(problem error) bool {
	notReady, ok := errors.AsType[*NotReadyError](problem)
	return ok && notReady.Reason == errPending.Error() || errors.Is(problem, errPending)
}

// WithinGrace ends a wait after grace, unless that is 0, with a problem that IsPending.
func WithinGrace(ctx context.Context, grace time.Duration, wait func(context.Context) error) error {
	if grace > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, grace, errPending)
		defer cancel()
	}
	err := wait(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (e *NotReadyError) Error() string { return fmt.Sprintf("container %s %s", e.Container, e.Reason) }

func (e *NotReadyError) Unwrap() error {
	return fault.New(fault.Failed, "not ready").
		Try("Read its log", "bulkhead", "term", "connect", "-r", fault.Repo, "-c", shellescape.QuoteCommand([]string{"docker", "logs", e.Container}))
}

// WaitForServices waits until the compose services that run, or were started
// since the given time, are ready. Unlike `compose up --wait` it works with
// every compose, and is content with a service that does its job and exits 0.
func (s *Stack) WaitForServices(ctx context.Context, since time.Time) error {
	containers, err := s.List(ctx, true)
	if err != nil {
		return err
	}
	for _, c := range containers {
		if !isService(c) {
			continue
		}
		if err := s.waitUntilReady(ctx, c.ID, since, time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

func isService(c container.Summary) bool {
	return c.Labels[projectLabel] != "" && c.Labels[oneOffLabel] != "True"
}

// AwaitVerdicts waits until Docker itself finds healthy all that runs, and fails for what has crashed since the given time.
func (s *Stack) AwaitVerdicts(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, fmt.Errorf("the containers are not ready after %v", readyLimit))
	defer cancel()
	containers, err := s.List(ctx, true)
	now := time.Now()
	for _, summary := range containers {
		if c, known := s.inspect(ctx, summary.ID); !known || c.State.Running || hasCrashed(c.State) && c.Config.Labels[oneOffLabel] != "True" {
			err = errors.Join(err, s.waitUntilReady(ctx, summary.ID, since, now))
		}
	}
	return err
}

// waitUntilReady waits until a container runs and is healthy, or is done.
// How it ended before since does not count, nor does a check that failed before verdictsFrom.
func (s *Stack) waitUntilReady(ctx context.Context, id string, since, verdictsFrom time.Time) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	awaitChange := s.changesOf(ctx, id)
	firstRestarts := -1
	for {
		found, err := s.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
		if cerrdefs.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		c := found.Container
		if c.State == nil {
			return errors.New("dockerd reported a container without a state")
		}
		if firstRestarts < 0 {
			firstRestarts = c.RestartCount
		}
		ready, reason := judge(c.State, since, c.RestartCount-firstRestarts)
		if last := lastCheck(c.State); isUnhealthy(c.State) && !verdictsFrom.IsZero() && (last == nil || last.Start.Before(verdictsFrom)) {
			reason = ""
		}
		if reason != "" {
			return &NotReadyError{strings.TrimPrefix(c.Name, "/"), reason, id}
		}
		if ready {
			return nil
		}
		if err := awaitChange(); err != nil {
			return err
		}
	}
}

// changesOf returns a function that waits for the container's next change from now on. It waits
// for a second at most, since dockerd drops events for a slow reader.
func (s *Stack) changesOf(ctx context.Context, id string) func() error {
	options := client.EventsListOptions{
		Since:   time.Now().Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("container", id).Add("event", "health_status", "start", "die", "pause", "destroy"),
	}
	subscribe := sync.OnceValue(func() client.EventsResult { return s.Events(ctx, options) })
	return func() error {
		select {
		case <-subscribe().Messages:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	}
}

func judge(state *container.State, since time.Time, restarts int) (ready bool, failure string) {
	switch {
	case restarts >= maxRestarts:
		return false, "keeps crashing"
	case state.Restarting:
		return false, ""
	case !state.Running:
		if state.ExitCode != 0 && startedAt(state).After(since) {
			return false, fmt.Sprintf("exited with code %d", state.ExitCode)
		}
		return true, ""
	case state.Health == nil || state.Paused:
		return true, ""
	case state.Health.Status == container.Unhealthy:
		return false, "is unhealthy"
	default:
		return state.Health.Status != container.Starting, ""
	}
}
