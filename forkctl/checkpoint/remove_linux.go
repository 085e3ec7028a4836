package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/retention"
	"bulkhead/internal/fault"
)

// keptReviews is how many of a fork's latest digests can be applied.
const keptReviews = 8

// Forget removes a checkpoint at a user's request.
func (h *History) Forget(ctx context.Context, id string) (found catalog.Checkpoint, err error) {
	err = h.change(func() error {
		if found, err = h.Find(id); err != nil {
			return err
		}
		if found.Cause == catalog.Start {
			return fault.Errorf(fault.Usage, "a starting point goes only with its repo").Try("Delete the repo", "bulkhead", "repo", "delete", "--name", h.record.Name)
		}
		h.image.Store.Pool.DropBallastIfFull()
		return h.remove(context.WithoutCancel(ctx), found)
	})
	return found, err
}

// Prune removes the checkpoints that retention no longer keeps. It leaves a busy repo alone.
func (h *History) Prune(ctx context.Context) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.record.CheckUsable() != nil {
		return nil //nolint:nilerr // The next round prunes it.
	}
	now := h.record.Now()
	expired := retention.Expired(h.record.Get().Checkpoints, now)
	const atOnce = 20 // Calls that need a checkpoint wait meanwhile.
	var quiet []catalog.Checkpoint
	for _, checkpoint := range expired[:min(len(expired), atOnce)] {
		if retention.IsRecentLoss(checkpoint, now) {
			err = errors.Join(err, h.reclaim(ctx, checkpoint, true))
		} else {
			quiet = append(quiet, checkpoint)
		}
	}
	return errors.Join(err, h.remove(ctx, quiet...))
}

// Reclaim removes a checkpoint early, to free space.
func (h *History) Reclaim(ctx context.Context, id string, announce bool) error {
	return h.change(func() error {
		checkpoint, err := h.Find(id)
		if err != nil {
			return err
		}
		h.image.Store.Pool.DropBallastIfFull()
		return h.reclaim(ctx, checkpoint, announce)
	})
}

// reclaim keeps a checkpoint that users would miss if they cannot be told. Any other goes even if the audit log is full.
func (h *History) reclaim(ctx context.Context, checkpoint catalog.Checkpoint, announce bool) error {
	if err := h.audit("repo.reclaim", h.record.Name, checkpoint.ID); announce {
		if checkpoint.Resume = nil; err == nil {
			err = h.Announce(catalog.Reclaimed{Checkpoint: checkpoint})
		}
		if err != nil {
			return err
		}
	}
	return h.remove(context.WithoutCancel(ctx), checkpoint)
}

// Announce records that a checkpoint or a fork of the repo was removed early.
func (h *History) Announce(gone catalog.Reclaimed) error {
	gone.At = h.record.Now()
	return h.record.Update(func(record *catalog.Repo) { record.Reclaimed = retention.Announce(record.Reclaimed, gone) })
}

// Reclaimed returns what was recently announced.
func (h *History) Reclaimed() []catalog.Reclaimed {
	return retention.Announced(h.record.Get().Reclaimed, h.record.Now())
}

// KeepReview files the checkpoint that a diff showed under its digest, in place of any other with the same one.
// With no digest it removes the checkpoint. isLatest says that the fork has not been used since.
func (h *History) KeepReview(ctx context.Context, shown catalog.Checkpoint, digest string, isLatest bool) error {
	if digest == "" {
		return h.Exclusively(func() error { return h.remove(ctx, shown) })
	}
	return h.change(func() error {
		var surplus []catalog.Checkpoint
		err := h.record.Update(func(record *catalog.Repo) {
			record.Checkpoints = slices.Clone(record.Checkpoints)
			if isLatest {
				record.Work = catalog.WorkReviewed
			}
			others := 0
			for i, c := range slices.Backward(record.Checkpoints) {
				switch {
				case c.Cause != catalog.Reviewed:
				case c.ID == shown.ID:
					record.Checkpoints[i].Digest, record.Checkpoints[i].Reason = digest, "shown by a diff as "+digest
				case c.Digest == digest || others == keptReviews-1:
					surplus = append(surplus, c)
				default:
					others++
				}
			}
		})
		if err != nil {
			return err
		}
		return h.remove(ctx, surplus...)
	})
}

// remove needs mu held.
func (h *History) remove(ctx context.Context, checkpoints ...catalog.Checkpoint) error {
	if len(checkpoints) == 0 {
		return nil
	}
	err := h.record.Update(func(record *catalog.Repo) {
		record.Checkpoints = slices.DeleteFunc(slices.Clone(record.Checkpoints), func(kept catalog.Checkpoint) bool {
			return slices.ContainsFunc(checkpoints, func(c catalog.Checkpoint) bool { return c.ID == kept.ID })
		})
	})
	for _, checkpoint := range checkpoints {
		if err == nil {
			err = h.image.Store.RemoveCopy(ctx, h.ImageID(checkpoint.ID))
		}
	}
	return err
}

// RemoveAll removes every copy of the repo's image, whether or not the record lists it.
func (h *History) RemoveAll(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	ids, err := h.image.Store.Pool.List()
	for _, id := range ids {
		if strings.HasPrefix(id, h.ImageID("")) {
			err = errors.Join(err, h.image.Store.RemoveCopy(ctx, id))
		}
	}
	return err
}
