package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/retention"
	"bulkhead/proxy"
)

const routineGap = time.Minute

// mayDestroy are the Docker calls that can destroy data without saying so.
var mayDestroy = []string{"ContainerCreate", "ContainerExec", "ContainerAttach", "ContainerAttachWebsocket", "ContainerDelete", "ContainerPrune", "PutContainerArchive"}

// teardown are the calls that come between the removals of one `compose down -v` or `system prune`.
var teardown = []string{
	"ContainerStop", "ContainerKill", "ContainerDelete", "ContainerPrune",
	"NetworkDisconnect", "NetworkDelete", "NetworkPrune", "ImageDelete", "ImagePrune", "BuildPrune",
}

// CheckpointBeforeLoss must succeed before files of a grand's working folder are replaced.
func (r *Repo) CheckpointBeforeLoss(ctx context.Context, reason string) (catalog.Checkpoint, error) {
	r.history.Lock()
	defer r.history.Unlock()
	checkpoint, err := r.safeguardAs(ctx, catalog.Checkpoint{Cause: catalog.Loss, Reason: reason, AfterUse: true, Removed: &catalog.Removed{Files: true}})
	r.tearingDown.Store(false)
	return checkpoint, err
}

// beforeUse precedes a shell or a tunnel.
func (r *Repo) beforeUse(ctx context.Context, reason string) error {
	r.tearingDown.Store(false)
	return r.checkpointNowAndThen(ctx, reason)
}

// checkpointNowAndThen takes one of a grand, unless it has one from the last minute.
func (r *Repo) checkpointNowAndThen(ctx context.Context, reason string) error {
	if !r.Record().Kind.IsGrand() {
		return r.noteWork()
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
	return len(checkpoints) > 0 && r.m.catalog.Now().Sub(checkpoints[len(checkpoints)-1].TakenAt()).Abs() < span
}

// BeforeChange is the proxy's way to the checkpoints that a grand takes by itself.
func (r *Repo) BeforeChange(ctx context.Context, change proxy.Change) (err error) {
	reason := strings.TrimSpace("before " + change.Operation + " " + change.Target)
	if !change.RemovesVolumes && !slices.Contains(teardown, change.Operation) {
		r.tearingDown.Store(false)
	}
	switch {
	case !r.Record().Kind.IsGrand():
		return errors.Join(r.noteWork(), r.noteDockerCommand(change))
	case change.RemovesVolumes:
		err = r.beforeRemoval(ctx, change, reason)
	case slices.Contains(mayDestroy, change.Operation):
		err = r.checkpointNowAndThen(ctx, reason)
	}
	if err != nil {
		return fmt.Errorf("%w. %s", err, HowToFreeSpace)
	}
	return nil
}

// beforeRemoval takes a checkpoint, and afterwards notes on it what the call has removed.
// If dockerd never replies, or the volumes cannot be listed, the call counts as a loss of data.
func (r *Repo) beforeRemoval(ctx context.Context, change proxy.Change, reason string) error {
	r.history.Lock()
	checkpoint, err := r.safeguardAs(ctx, catalog.Checkpoint{Cause: catalog.Loss, Reason: reason, AfterUse: !r.tearingDown.Swap(true)})
	r.history.Unlock()
	if err != nil {
		r.tearingDown.Store(false)
		return err
	}
	before, listErr := r.volumesWithData()
	if listErr != nil && r.running() == nil { // The call is about to mount and start it anyway, and reports a failure.
		_, _ = r.use(ctx, unattended(r.name), false)
		before, listErr = r.volumesWithData()
	}
	container := ""
	if change.Operation == "ContainerDelete" {
		container = r.containerName(ctx, change.Target)
	}
	change.OnReply(func(succeeded bool) {
		after, err := r.volumesWithData()
		if listErr != nil || err != nil {
			return
		}
		if !succeeded {
			container = ""
		}
		err = r.update(func(record *catalog.Repo) {
			record.Checkpoints = retention.WithOutcome(record.Checkpoints, checkpoint.ID, container, before, after)
		})
		if err != nil {
			slog.Warn("note what a call removed", "repo", r.name, "error", err)
		}
	})
	return nil
}

// containerName returns what a person knows a container by; compose names it by its id.
func (r *Repo) containerName(ctx context.Context, target string) string {
	if l := r.running(); l != nil {
		ctx, cancel := context.WithTimeout(ctx, queryLimit)
		defer cancel()
		if found, err := l.stack.ContainerInspect(ctx, target, client.ContainerInspectOptions{}); err == nil {
			target = strings.TrimPrefix(found.Container.Name, "/")
		}
	}
	return target[:min(len(target), maxNameLength)]
}

func (r *Repo) volumesWithData() (names []string, err error) {
	r.image.RLock()
	defer r.image.RUnlock()
	err = r.withDataRoot(func(root *dataroot.DataRoot) error {
		names, err = root.VolumesWithData()
		return err
	})
	return names, err
}

// HowToFreeSpace is the remedy for a checkpoint that cannot be taken.
const HowToFreeSpace = "A person can free space with `bulkhead repo delete` of a fork, `bulkhead repo forget` of a checkpoint or `bulkhead repo purge` of what is in the trash"

func (r *Repo) safeguard(ctx context.Context, cause catalog.Cause, reason string) (catalog.Checkpoint, error) {
	return r.safeguardAs(ctx, catalog.Checkpoint{Cause: cause, Reason: reason})
}

func (r *Repo) safeguardAs(ctx context.Context, checkpoint catalog.Checkpoint) (catalog.Checkpoint, error) {
	if err := r.whole(); err != nil {
		return checkpoint, err
	}
	checkpoint, err := r.snapshotAs(ctx, checkpoint)
	if err != nil {
		return checkpoint, fmt.Errorf("%w: %w", ErrNoWayBack, err)
	}
	return checkpoint, nil
}
