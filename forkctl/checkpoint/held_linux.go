package checkpoint

import (
	"context"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
)

// measureLimit keeps a list of many fragmented checkpoints quick. The next call goes on from there.
const measureLimit = 3 * time.Second

// Held returns, by id, how much each checkpoint holds that the next one does not, or for the newest the
// repo's image. That comes free when it and those before it go. One that was not measured is missing.
func (h *History) Held(ctx context.Context, checkpoints []catalog.Checkpoint) map[string]int64 {
	// Two snapshots never change, so a pair is measured once.
	var before map[[2]string]int64
	if known := h.held.Load(); known != nil {
		before = *known
	}
	held, pairs, began := map[string]int64{}, map[[2]string]int64{}, time.Now()
	next := h.record.GUID
	var nextExtents volume.Extents
	for _, checkpoint := range slices.Backward(checkpoints) {
		pair := [2]string{h.ImageID(checkpoint.ID), next}
		bytes, known := before[pair]
		var own volume.Extents
		if !known && ctx.Err() == nil && (len(pairs) == 0 || time.Since(began) < measureLimit) {
			var err error
			if own, err = h.image.Store.Pool.Extents(pair[0]); err == nil && nextExtents == nil {
				nextExtents, err = h.image.Store.Pool.Extents(next)
			}
			bytes, known = own.Beyond(nextExtents), err == nil
		}
		if known {
			if held[checkpoint.ID] = bytes; next != h.record.GUID {
				pairs[pair] = bytes
			}
		}
		next, nextExtents = pair[0], own
	}
	h.held.Store(&pairs)
	return held
}
