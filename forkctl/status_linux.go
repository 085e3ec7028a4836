package forkctl

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
)

const (
	// maxFailures bounds the logs that one status reads.
	maxFailures = 10
	// idleAfter bridges the pauses between the commands of someone who works in a fork.
	idleAfter = 15 * time.Minute
)

// Status is what is known of a repo without asking its dockerd.
type Status struct {
	// State is "running", "stopped", "frozen", or the operation that is under way.
	State string
	running.Status
	// Occupied is the space that the repo and its checkpoints take in the pool.
	Occupied int64
	// Deadline is when the repo will expire or be purged, if the daemon runs until then. The zero time is never.
	Deadline time.Time
}

// Status is quick even if the repo's dockerd hangs.
func (r *Repo) Status() Status {
	record := r.Record()
	status := Status{State: "stopped", Occupied: r.m.pool.Occupied(record.GUID), Deadline: wallDeadline(record, r.record.Now())}
	if cell := r.Cell.Running(); cell != nil {
		status.State, status.Status = "running", cell.Status()
	}
	if r.Cell.IsFrozen() && record.Trashed.IsZero() {
		status.State = "frozen"
	}
	status.State = cmp.Or(string(record.Intent), status.State)
	return status
}

func wallDeadline(record catalog.Repo, now catalog.Stamp) time.Time {
	deadline, has := record.Deadline()
	if !has {
		return time.Time{}
	}
	planned := record.Expires
	if !record.Trashed.IsZero() {
		planned = record.Trashed.Add(catalog.TrashPeriod)
	}
	left := deadline.Sub(now)
	if (time.Until(planned) - left).Abs() < 5*time.Minute { // The answer stays the same across a restart.
		return planned
	}
	return time.Now().UTC().Add(left).Round(time.Minute)
}

// Containers lists the containers of a running repo, and starts nothing.
func (r *Repo) Containers(ctx context.Context) ([]container.Summary, error) {
	cell := r.Cell.IfOpen()
	if cell == nil || r.Cell.IsFrozen() {
		return nil, nil
	}
	_ = cell.Publish(ctx) // So that Status is as fresh; it shows the ports that failed.
	ctx, cancel := context.WithTimeout(ctx, running.QueryLimit)
	defer cancel()
	return cell.Docker.List(ctx, true)
}

// Failure is a container of a fork that does not work.
type Failure struct {
	*stack.Failure
	Container string
	// StandIns are the keys for which it got a stand-in.
	StandIns []string
}

// Failures looks at containers of a fork. It returns none for a grand, whose logs may hold its secrets.
func (r *Repo) Failures(ctx context.Context, containers []container.Summary) (failures []Failure) {
	cell := r.Cell.Running()
	if cell == nil || r.record.IsGrand() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, running.QueryLimit)
	defer cancel()
	for _, c := range containers {
		if stack.IsAtRest(c) { // A fork may have thousands.
			continue
		}
		if failure := cell.Docker.FailureOf(ctx, c.ID, r.Record().Created); failure != nil {
			state, _ := r.Secrets.Load() // Without them, the remedy names no key.
			failures = append(failures, Failure{failure, stack.Name(c), standInsOf(failure, state)})
		}
		if len(failures) == maxFailures || ctx.Err() != nil {
			break
		}
	}
	return failures
}

func standInsOf(failure *stack.Failure, state secretsfs.State) (keys []string) {
	for _, s := range state.StandIns {
		if s.Key != "" && !s.Inherited && (reference.Names(failure.Settings, s.Key) || slices.Contains(failure.Mounts, reference.File(s.Key))) {
			keys = append(keys, s.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// inUse reports whether a fork is frozen, or has an operation, shell or connection, or had one lately. One
// that was made to last less than idleAfter is idle that much sooner.
func (r *Repo) inUse() bool {
	pause := idleAfter
	if record := r.Record(); record.Expires.After(record.Created) {
		pause = min(pause, record.Expires.Sub(record.Created))
	}
	return r.activity.Idle() < pause || len(r.opLock) > 0 || len(r.Review.lock) > 0 || r.Cell.IsFrozen()
}
