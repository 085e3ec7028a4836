package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/plugins/bundle"

	"bulkhead/policy"
)

const (
	firstBundleTimeout = 30 * time.Second
	flushTimeout       = 5 * time.Second
)

// joinFleet returns once a policy is in force. If a bundle is configured, that policy includes it.
func (k *Keeper) joinFleet(ctx context.Context) (err error) {
	if k.fleet, err = newFleet(ctx, k.config.OPAConfig, k.config.Log); err != nil {
		return err
	}
	if k.fleet.bundles == nil {
		if err := k.load(ctx, Update{Asked: true}); err != nil {
			return err
		}
		return k.fleet.Start(context.WithoutCancel(ctx))
	}
	k.fleet.bundleStore.admit = func(ctx context.Context, content *policy.Bundle) error { return k.load(ctx, Update{bundle: content}) }
	polled := make(chan struct{}, 1)
	k.fleet.bundles.Register("keeper", func(status bundle.Status) {
		k.notePoll(status)
		select {
		case polled <- struct{}{}:
		default:
		}
	})
	// This loads the copy on disk, if one was kept. The plugins outlast ctx, to send what is left.
	if err := k.fleet.Start(context.WithoutCancel(ctx)); err != nil || !k.Status().Loaded.IsZero() {
		return err
	}
	select {
	case <-polled:
	case <-ctx.Done():
	case <-time.After(firstBundleTimeout):
	}
	if status := k.Status(); status.Loaded.IsZero() {
		k.Close()
		return fmt.Errorf("no bundle to start with (with persist: true, the last good one would be used): %w",
			cmp.Or(status.Failure, errors.New("the server did not answer")))
	}
	return nil
}

func (k *Keeper) notePoll(status bundle.Status) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.bundleFailure = nil
	if status.Code != "" {
		k.bundleFailure = errors.Join(append([]error{fmt.Errorf("bundle %s: %s", status.Name, status.Message)}, status.Errors...)...)
	}
}

// Close sends the decisions that are still waiting, for a few seconds at most.
func (k *Keeper) Close() {
	if k.fleet != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		k.fleet.Stop(ctx)
	}
}
