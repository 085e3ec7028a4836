package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

const routineGap = time.Minute

// HowToFreeSpace is the remedy for a checkpoint that cannot be taken.
const HowToFreeSpace = "A person can free space with `bulkhead repo delete --purge` of a fork, `bulkhead repo forget` of a checkpoint or `bulkhead repo purge` of what is in the trash"

var errRequired = fault.New(fault.PoolFull, "a grand is not changed without a checkpoint, and none could be taken").Try(HowToFreeSpace)

// required explains why a failed checkpoint refuses the change that it was to precede.
func required(err error) error {
	if err == nil || errors.Is(err, catalog.ErrBusy) || errors.Is(err, catalog.ErrNotFound) {
		return err
	}
	return fmt.Errorf("%w: %w", errRequired, err)
}

// NoteUse ends a run of destructive calls, so that the next one counts as a loss of its own.
func (h *History) NoteUse() { h.tearingDown.Store(false) }

// BeforeFilesChange must succeed before files of a grand's working folder are replaced.
func (h *History) BeforeFilesChange(ctx context.Context, reason string) (catalog.Checkpoint, error) {
	defer h.NoteUse()
	taken, err := h.Take(ctx, catalog.Checkpoint{Cause: catalog.Loss, Reason: reason, AfterUse: true, Removed: &catalog.Removed{Files: true}})
	return taken, required(err)
}

// BeforeRemoval must succeed before a Docker call that can remove volumes.
func (h *History) BeforeRemoval(ctx context.Context, reason string) (taken catalog.Checkpoint, err error) {
	err = h.change(func() error {
		taken, err = h.snapshot(ctx, catalog.Checkpoint{Cause: catalog.Loss, Reason: reason, AfterUse: !h.tearingDown.Swap(true)})
		return err
	})
	if err != nil {
		h.NoteUse()
	}
	return taken, required(err)
}

// BeforeSecretChange must succeed before a grand loses a value, which may be the only key to its data.
func (h *History) BeforeSecretChange(ctx context.Context, key string) error {
	_, err := h.Take(ctx, catalog.Checkpoint{Cause: catalog.Replaced, Reason: "before a change to the secret " + key})
	return required(err)
}

// BeforeUse takes a routine checkpoint, unless there is one from the last minute.
func (h *History) BeforeUse(ctx context.Context, reason string) error {
	return required(h.TakeRoutine(ctx, routineGap, reason))
}

// BeforeHook is BeforeUse for a caller that goes on without one.
func (h *History) BeforeHook(ctx context.Context, reason string) error {
	return h.TakeRoutine(ctx, routineGap, reason)
}

// AroundLift takes a checkpoint before secrets are lifted. That holds the values, and so does any routine
// one that follows during the lift. The caller drops them all once the repo works without the values.
func (h *History) AroundLift(ctx context.Context) (drop func() error, _ error) {
	first, err := h.Take(ctx, catalog.Checkpoint{Cause: catalog.Routine, Reason: "before secret lift"})
	return func() error {
		return h.change(func() error {
			return h.remove(context.WithoutCancel(ctx), slices.DeleteFunc(slices.Clone(h.record.Get().Checkpoints), func(c catalog.Checkpoint) bool {
				return c.Cause != catalog.Routine || c.TakenAt() < first.TakenAt()
			})...)
		})
	}, required(err)
}

// TakeRoutine takes a checkpoint, unless there is one younger than gap.
func (h *History) TakeRoutine(ctx context.Context, gap time.Duration, reason string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if all := h.record.Get().Checkpoints; len(all) > 0 && h.record.Now().Sub(all[len(all)-1].TakenAt()).Abs() < gap {
		return nil
	}
	err := h.record.CheckUsable()
	if err == nil {
		_, err = h.snapshot(ctx, catalog.Checkpoint{Cause: catalog.Routine, Reason: reason})
	}
	return err
}
