// Package rollout keeps the policies of a running process up to date.
//
// Files are polled, not watched: that sees editors that rename, swapped links and network
// filesystems alike. A change is loaded once it has stood still for one poll.
package rollout

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const pollInterval = 500 * time.Millisecond

// Config says what a Keeper keeps.
type Config struct {
	// Paths are the files and folders whose changes count. They need not exist.
	Paths []string
	// Load puts all of the process's policies in force, or with an error none. Calls do not overlap.
	Load func(context.Context, Update) error
	Log  *slog.Logger
}

// Update is one occasion to load.
type Update struct {
	// Asked is false if only a poll noticed a change, which nobody may have meant to be final.
	Asked bool
}

// Status is the outcome of the loads so far.
type Status struct {
	Loaded time.Time
	// Failure is why the last load was refused, if it was.
	Failure error
}

// Keeper reloads on change and on SIGHUP.
type Keeper struct {
	config Config

	mu     sync.Mutex
	status Status
}

// Start loads the policies, and keeps them up to date until ctx ends. Only the first failure is returned.
func Start(ctx context.Context, config Config) (*Keeper, error) {
	k := &Keeper{config: config}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { signal.Stop(hangups) })
	seen := fingerprint(config.Paths) // Before the load, so that no change falls between them.
	if err := config.Load(ctx, Update{Asked: true}); err != nil {
		return nil, err
	}
	k.status.Loaded = time.Now()
	go k.watch(ctx, hangups, seen)
	return k, nil
}

// Status may be called at any time.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

func (k *Keeper) watch(ctx context.Context, hangups <-chan os.Signal, tried string) {
	var polls <-chan time.Time
	if len(k.config.Paths) > 0 {
		polls = time.Tick(pollInterval)
	}
	for previous := tried; ; {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			asked = true
		case <-polls:
		}
		now := fingerprint(k.config.Paths)
		if asked || now == previous && now != tried {
			tried = now
			k.mu.Lock()
			_ = k.load(ctx, Update{Asked: asked}) // It is logged.
			k.mu.Unlock()
		}
		previous = now
	}
}

// load needs mu.
func (k *Keeper) load(ctx context.Context, update Update) error {
	if k.status.Failure = k.config.Load(ctx, update); k.status.Failure != nil {
		k.config.Log.Error("the new policy is NOT in force; the last good one stays", "error", k.status.Failure)
		return k.status.Failure
	}
	k.status.Loaded = time.Now()
	k.config.Log.Info("policy reloaded")
	return nil
}
