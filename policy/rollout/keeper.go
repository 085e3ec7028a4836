// Package rollout keeps the policies of a running process up to date.
//
// Files are polled instead of watched, because polling also works with editors that rename, swapped symlinks and
// network filesystems. A change is loaded once the files have stayed the same for one poll.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"bulkhead/policy"
)

const pollInterval = 500 * time.Millisecond

// Config says which policies a Keeper reloads.
type Config struct {
	// Paths are the files and folders whose changes count. They need not exist.
	Paths []string
	// Load puts all of the process's policies in force, or with an error none. Calls do not overlap.
	Load func(context.Context, Update) error
	// OPAConfig, if set, is the path of a configuration file for OPA's plugins.
	OPAConfig string
	Log       *slog.Logger
}

// Update describes one load of the policies.
type Update struct {
	// Asked is false if only a poll noticed a change, which may then be an unfinished edit.
	Asked bool

	bundle *policy.Bundle
	fleet  *fleet
}

// Load is policy.Load, with the fleet's bundle and decision log.
func (u Update) Load(ctx context.Context, source policy.Source) (*policy.Policy, error) {
	source.Bundle = u.bundle
	if u.fleet != nil && u.fleet.decisions != nil {
		source.Log = u.fleet.decisionLogger(source.Package, u.bundle)
	}
	return policy.Load(ctx, source)
}

// Status is the outcome of the loads so far.
type Status struct {
	Loaded time.Time
	// Bundle is the one in force, if any.
	Bundle *policy.Bundle
	// Failure is why the last load or the last poll for a bundle failed, if one did.
	Failure error
}

// Keeper reloads on change and on SIGHUP.
type Keeper struct {
	config Config
	fleet  *fleet // nil without OPAConfig

	mu            sync.Mutex
	status        Status
	bundleFailure error
}

// Start loads the policies, and keeps them up to date until ctx ends. Only the first failure is returned.
func Start(ctx context.Context, config Config) (*Keeper, error) {
	k := &Keeper{config: config}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { signal.Stop(hangups) })
	seen := fingerprint(config.Paths) // Before the load, so that no change falls between them.
	if config.OPAConfig != "" {
		if err := k.joinFleet(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", config.OPAConfig, err)
		}
	} else if err := k.load(ctx, Update{Asked: true}); err != nil {
		return nil, err
	}
	go k.watch(ctx, hangups, seen)
	return k, nil
}

// Status may be called at any time.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	status := k.status
	status.Failure = errors.Join(status.Failure, k.bundleFailure)
	return status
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
			_ = k.load(ctx, Update{Asked: asked}) // It is logged.
		}
		previous = now
	}
}

func (k *Keeper) load(ctx context.Context, update Update) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	isFirst, isBundle := k.status.Loaded.IsZero(), update.bundle != nil
	update.fleet, update.bundle = k.fleet, cmp.Or(update.bundle, k.status.Bundle)
	if err := k.config.Load(ctx, update); err != nil {
		if !isBundle { // The next poll tells of a bundle, and may find it mended.
			k.status.Failure = err
		}
		if !isFirst {
			k.config.Log.Error("the new policy is NOT in force; the last good one stays", "error", err)
		}
		return err
	}
	if k.status = (Status{Loaded: time.Now(), Bundle: update.bundle}); !isFirst {
		k.config.Log.Info("policy reloaded")
	}
	return nil
}
