package volume

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
)

// shrinkStep bounds how much data one call moves.
const shrinkStep = 1 << 30

// HasRemoved reports, once, that an embedded pool has removed an image.
func (p *Pool) HasRemoved() bool { return p.embedded() && p.removed.Swap(false) }

// Surplus returns how much an embedded pool should give back to the host: what is free beyond
// what growing would leave it. It is 0 unless that is a good part of the pool, or of what the host has left.
func (p *Pool) Surplus() int64 {
	if !p.embedded() {
		return 0
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	usage, err := p.Usage()
	spare, spareErr := spareOnHost(p.backing.path)
	if cmp.Or(err, spareErr) != nil {
		return 0
	}
	surplus := min(usage.Free-freeAfterGrowth(p.headroom(usage)+p.setAside), usage.Total-MinPoolSize)
	if surplus < max(minFree, min(usage.Total/8, spare/4)) {
		return 0
	}
	return surplus / growthUnit * growthUnit
}

// Shrink gives up to a GiB of those bytes back to the host, and returns how much. btrfs first moves
// the data from the file's end. After a failure or a crash the next growth or open takes the space again.
func (p *Pool) Shrink(bytes int64) (int64, error) {
	p.resizing.Lock()
	defer p.resizing.Unlock()
	bytes = min(bytes, shrinkStep)
	usage, err := p.Usage()
	if err == nil {
		err = p.shrinkTo(usage.Total - bytes)
	}
	if err != nil {
		return 0, fmt.Errorf("shrink pool %s: %w", p.config.Dir, err)
	}
	return bytes, nil
}

func (p *Pool) shrinkTo(bytes int64) error {
	if err := btrfsCall("resize", btrfsResize, p.config.Dir, strconv.FormatInt(bytes, 10), 0); err != nil {
		return err
	}
	// The new size must be on disk before the file is cut.
	if err := btrfsCommit(p.imagesDir()); err != nil {
		return err
	}
	// The request does nothing, and reports no errno, while someone runs a balance.
	if usage, err := p.Usage(); err != nil || usage.Total != bytes {
		return cmp.Or[error](err, ErrBusy)
	}
	if err := os.Truncate(p.backing.path, bytes); err != nil {
		return err
	}
	return p.backing.expandFilesystem()
}

// lockResizing takes p.resizing. It cancels a Shrink that is under way if urgent, and otherwise gives way to it.
func (p *Pool) lockResizing(urgent bool) (locked bool) {
	if p.resizing.TryLock() {
		return true
	}
	if urgent {
		_ = btrfsCall("cancel a resize", btrfsResize, p.config.Dir, "cancel", 0) // It may have just ended.
		p.resizing.Lock()
	}
	return urgent
}
