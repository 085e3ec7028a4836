// Package checkpoint is a repo's history: the snapshots of its image and secrets, and the lock that orders
// changes to them. Package retention decides which are kept.
package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/retention"
	"bulkhead/internal/fault"
)

const (
	// StartingPoint is the id of the checkpoint that a fork begins with.
	StartingPoint = "start"

	maxManual       = 200
	maxReasonLength = 500
)

var (
	listThem    = []string{"bulkhead", "repo", "checkpoints", "--name", fault.Repo}
	errNotFound = fault.New(fault.NotFound, "has no such checkpoint").Try("See which there are", listThem...)
	errTooMany  = fault.New(fault.Failed, fmt.Sprintf("has reached the limit of %d manual checkpoints", maxManual)).
			Try("Remove some with `bulkhead repo forget`; to see them", listThem...)
)

// History is one repo's checkpoints.
type History struct {
	record *catalog.Handle
	image  *image.Image
	audit  func(operation, repo, target string) error

	// mu is separate from the lock of the repo's operations, whose hooks cause checkpoints.
	// Clones share it. It is taken before the image's lock.
	mu sync.RWMutex
	// tearingDown is set from a destructive call until the repo is next used.
	tearingDown atomic.Bool
	// held caches what one snapshot holds beyond another.
	held atomic.Pointer[map[[2]string]int64]
}

// New returns the history of a repo. audit records the checkpoints that are removed early.
func New(record *catalog.Handle, of *image.Image, audit func(operation, repo, target string) error) *History {
	return &History{record: record, image: of, audit: audit}
}

// RandomID returns a new id for a checkpoint or a temporary copy.
func RandomID() string { return strings.ToLower(rand.Text()[:8]) }

// ImageID names a checkpoint in the pool and in the secret store. Whatever starts with the repo's GUID and a dot goes with the repo.
func (h *History) ImageID(id string) string { return h.record.GUID + "." + id }

// Exclusively runs work while no checkpoint or clone is being made.
func (h *History) Exclusively(work func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return work()
}

// Shared runs work while no checkpoint is being made or removed.
func (h *History) Shared(work func() error) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return work()
}

// change is Exclusively for a repo that must be usable.
func (h *History) change(work func() error) error {
	return h.Exclusively(func() error {
		if err := h.record.CheckUsable(); err != nil {
			return err
		}
		return work()
	})
}

// Find returns the checkpoint with that id.
func (h *History) Find(id string) (catalog.Checkpoint, error) {
	for _, checkpoint := range h.record.Get().Checkpoints {
		if checkpoint.ID == id {
			return checkpoint, nil
		}
	}
	return catalog.Checkpoint{}, h.record.Error(fmt.Errorf("%w as %q", errNotFound, id))
}

// LastGood returns the checkpoint from before the latest loss, or wraps a *retention.LastGoodError.
func (h *History) LastGood() (catalog.Checkpoint, error) {
	good, err := retention.LastGood(h.record.Get().Checkpoints, h.Reclaimed())
	if err != nil {
		return good, h.record.Error(err)
	}
	return good, nil
}

// TakeManual takes a checkpoint that stays until it is removed.
func (h *History) TakeManual(ctx context.Context, message string) (taken catalog.Checkpoint, err error) {
	err = h.change(func() error {
		record := h.record.Get()
		if record.Unprepared {
			return h.record.Error(catalog.ErrBusy)
		}
		manual := slices.DeleteFunc(slices.Clone(record.Checkpoints), func(c catalog.Checkpoint) bool { return c.Cause != catalog.Asked })
		if len(manual) >= maxManual {
			return h.record.Error(errTooMany)
		}
		taken, err = h.snapshot(ctx, catalog.Checkpoint{Cause: catalog.Asked, Reason: message})
		return err
	})
	return taken, err
}

// Take takes a checkpoint with the given cause and reason.
func (h *History) Take(ctx context.Context, checkpoint catalog.Checkpoint) (taken catalog.Checkpoint, err error) {
	err = h.change(func() error {
		taken, err = h.snapshot(ctx, checkpoint)
		return err
	})
	return taken, err
}

// TakeStartingPoint takes a new fork's first checkpoint. Any that it has is from a start that a crash interrupted.
func (h *History) TakeStartingPoint(ctx context.Context) error {
	return h.Exclusively(func() error {
		if err := h.remove(ctx, h.record.Get().Checkpoints...); err != nil {
			return err
		}
		h.image.EmptyJournal()
		_, err := h.snapshot(ctx, catalog.Checkpoint{Cause: catalog.Start, Reason: "starting point"})
		return err
	})
}

// BeginReset checkpoints a stopped repo, and stores the intent to go back to the checkpoint id with its values for
// secrets. Both happen under one lock, so that retention cannot remove id in between. A repeated reset takes no checkpoint.
func (h *History) BeginReset(ctx context.Context, id string, secrets []string) (replaced catalog.Checkpoint, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, err = h.Find(id); err == nil && h.record.Get().Intent != catalog.Resetting {
		replaced, err = h.snapshot(ctx, catalog.Checkpoint{Cause: catalog.Replaced, Reason: "before reset to " + id, ResetTo: id})
	}
	if err != nil {
		return replaced, err
	}
	return replaced, h.record.Update(func(record *catalog.Repo) {
		record.Intent, record.ResetTo, record.ResetSecrets = catalog.Resetting, id, secrets
	})
}

// snapshot needs mu held. It writes the record last, so that a crash leaves only a stray copy.
func (h *History) snapshot(ctx context.Context, checkpoint catalog.Checkpoint) (catalog.Checkpoint, error) {
	record, store := h.record.Get(), h.image.Store
	checkpoint.ID, checkpoint.Time, checkpoint.Stamp = RandomID(), time.Now().UTC(), h.record.Now()
	checkpoint.Reason = strings.ToValidUTF8(checkpoint.Reason[:min(len(checkpoint.Reason), maxReasonLength)], "")
	checkpoint.Size, checkpoint.Resume = record.Size, record.Resume
	if checkpoint.Cause == catalog.Start {
		checkpoint.ID = StartingPoint
	}
	if err := store.Pool.EnsureHeadroom(ctx); err != nil {
		return catalog.Checkpoint{}, err
	}
	id := h.ImageID(checkpoint.ID)
	err := h.image.Snapshot(ctx, id)
	if err == nil {
		err = store.Secrets.Copy(record.GUID, id)
	}
	if err == nil {
		err = h.record.Update(func(record *catalog.Repo) {
			record.Checkpoints = append(slices.Clip(record.Checkpoints), checkpoint)
			if checkpoint.Cause == catalog.Start && record.Kind == catalog.Fork {
				record.Work = catalog.WorkNone
			} else if checkpoint.Cause != catalog.Reviewed {
				record.Work = catalog.WorkUnreviewed
			}
		})
	}
	if err != nil {
		return catalog.Checkpoint{}, errors.Join(err, store.RemoveCopy(context.WithoutCancel(ctx), id))
	}
	return checkpoint, nil
}
