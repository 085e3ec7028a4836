package rekey

import (
	"context"
	"time"
)

// awaitServer waits for the data's server to show among a container's processes. It returns neither
// a server nor an error if the container has ended, or another has turned out to serve the data.
func (r *Rekeyer) awaitServer(ctx context.Context, id string, data dataDir, patience time.Duration) (*server, error) {
	deadline := time.Now().Add(patience)
	keepLooking := func() bool { return time.Now().Before(deadline) && !r.isServed(data) && ctx.Err() == nil }
	for {
		observer := server{docker: r.config.Docker, container: id, hold: r.config.Hold, user: data.owner}
		found, err := observer.watch(ctx, data.engine, keepLooking)
		if found != nil && found.user != observer.user { // As that user, more of it can be read.
			observer.user = found.user
			found, err = observer.watch(ctx, data.engine, keepLooking)
		}
		c, inspectErr := r.inspect(ctx, id)
		switch {
		case inspectErr != nil || !c.State.Running || r.isServed(data):
			return nil, context.Cause(ctx)
		case found != nil:
			found.started, _ = time.Parse(time.RFC3339Nano, c.State.StartedAt) // The zero time is before any other.
			return found, nil
		case !c.State.Restarting && c.RestartCount == 0 || !keepLooking():
			return nil, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// watch lists the processes at least once.
func (s *server) watch(ctx context.Context, e engine, keepLooking func() bool) (*server, error) {
	lister, err := s.run(ctx, listProcesses, e.traits().processes...)
	if err != nil {
		return nil, err
	}
	defer lister.Close()
	for delay := 10 * time.Millisecond; ; delay = min(delay+delay/4, 250*time.Millisecond) {
		rows, err := lister.ask("\n", 1)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if found, ok := parseProcess(row[0]); ok && e.runs(&found) {
				found.docker, found.container, found.hold = s.docker, s.container, s.hold
				return &found, nil
			}
		}
		if !keepLooking() {
			return nil, errNoServer
		}
		time.Sleep(delay)
	}
}
