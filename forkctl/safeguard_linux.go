package forkctl

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/proxy"
)

const routineGap = time.Minute

// mayDestroy are the Docker calls that can destroy data without saying so.
var mayDestroy = []string{"ContainerCreate", "ContainerExec", "ContainerAttach", "ContainerAttachWebsocket", "ContainerDelete", "ContainerPrune", "PutContainerArchive"}

// CheckpointBeforeLoss must succeed before anything destroys a grand's data.
func (r *Repo) CheckpointBeforeLoss(ctx context.Context, reason string) (catalog.Checkpoint, error) {
	r.history.Lock()
	defer r.history.Unlock()
	return r.safeguard(ctx, catalog.Loss, reason)
}

// checkpointNowAndThen takes one of a grand, unless it has one from the last minute.
func (r *Repo) checkpointNowAndThen(ctx context.Context, reason string) error {
	if !r.Record().Kind.IsGrand() {
		return nil
	}
	r.history.Lock()
	defer r.history.Unlock()
	if r.hasCheckpointWithin(routineGap) {
		return nil
	}
	_, err := r.safeguard(ctx, catalog.Routine, reason)
	return err
}

func (r *Repo) hasCheckpointWithin(span time.Duration) bool {
	checkpoints := r.Record().Checkpoints
	return len(checkpoints) > 0 && time.Since(checkpoints[len(checkpoints)-1].Time).Abs() < span
}

// BeforeChange is the proxy's way to the checkpoints that a grand takes by itself.
func (r *Repo) BeforeChange(ctx context.Context, change proxy.Change) (err error) {
	reason := strings.TrimSpace("before " + change.Operation + " " + change.Target)
	switch {
	case !r.Record().Kind.IsGrand():
		return r.noteDockerCommand(change)
	case change.RemovesVolumes:
		_, err = r.CheckpointBeforeLoss(ctx, reason)
	case slices.Contains(mayDestroy, change.Operation):
		err = r.checkpointNowAndThen(ctx, reason)
	}
	if err != nil {
		return fmt.Errorf("%w. %s", err, HowToFreeSpace)
	}
	return nil
}

// HowToFreeSpace is the remedy for a checkpoint that cannot be taken.
const HowToFreeSpace = "A person can free space with `bulkhead repo delete` of a fork, `bulkhead repo forget` of a checkpoint or `bulkhead repo purge` of what is in the trash"

func (r *Repo) safeguard(ctx context.Context, cause catalog.Cause, reason string) (catalog.Checkpoint, error) {
	err := r.whole()
	var checkpoint catalog.Checkpoint
	if err == nil {
		checkpoint, err = r.snapshot(ctx, cause, reason)
	}
	if err != nil {
		return checkpoint, fmt.Errorf("%w: %w", ErrNoWayBack, err)
	}
	return checkpoint, nil
}
