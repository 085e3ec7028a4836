package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
)

// quotaStep is the step of the forks' quota, since each change dirties the filesystem.
const quotaStep = 16 << 20

// reserve is the free space that only grands may take.
func (p *Pool) reserve(usage Usage) int64 {
	return max(minFree, min(p.headroom(usage)/2, usage.Total/4))
}

// room is what is free, and what an embedded pool can still grow by.
func (p *Pool) room(usage Usage) (int64, error) {
	if !p.embedded() {
		return usage.Free, nil
	}
	spare, err := spareOnHost(p.backing.path)
	growth := min(spare, cmp.Or(p.config.MaxSize, math.MaxInt64)-usage.Total)
	return usage.Free + max(0, growth)/growthUnit*growthUnit, err
}

// Room returns how much grands can still write, and how much of that is reserved for them.
func (p *Pool) Room() (room, reserve int64, _ error) {
	usage, err := p.Usage()
	if err == nil {
		room, err = p.room(usage)
	}
	return room, p.reserve(usage), err
}

// Settle waits until the space of what was removed counts as free.
func (p *Pool) Settle(ctx context.Context) error {
	if p.kind != Btrfs {
		return xfsFinishRemovals(p.imagesDir())
	}
	err := whileBusy(ctx, func() error { return btrfsCleaned(p.imagesDir()) })
	if errors.Is(err, ErrBusy) { // Someone keeps a deleted subvolume open.
		err = nil
	}
	return cmp.Or(err, btrfsCommit(p.imagesDir()))
}

// forkLimit is what forks that hold so much may hold once the pool has grown: the room beyond the
// reserve, and by default at most half of what the pool could offer them.
func (p *Pool) forkLimit(held, room, reserve int64) int64 {
	return min(held+max(0, room-reserve), cmp.Or(p.config.MaxExpendable, (held+room-reserve)/2))
}

// ForkRoom returns what forks hold together, and their limit once the pool has grown. That is 0 without quotas.
func (p *Pool) ForkRoom() (held, limit int64, _ error) {
	if !p.HasQuotas() {
		return 0, 0, nil
	}
	held, _, err := p.quotas.forkUsage()
	room, reserve, roomErr := p.Room()
	return held, p.forkLimit(held, room, reserve), cmp.Or(err, roomErr)
}

// limitForks sets the forks' common quota to as much of their limit as is free now. Their usage is
// read first, so a concurrent write only makes the quota tighter.
func (p *Pool) limitForks() error {
	if !p.HasQuotas() {
		return nil
	}
	held, current, err := p.quotas.forkUsage()
	usage, usageErr := p.Usage()
	room, roomErr := p.room(usage)
	if err := cmp.Or(err, usageErr, roomErr); err != nil {
		return err
	}
	reserve := p.reserve(usage)
	limit := min(p.forkLimit(held, room, reserve), held+max(0, usage.Free-reserve))
	if limit = max(1, limit/quotaStep*quotaStep); limit == current {
		return nil
	}
	return p.quotas.call(btrfsGroupLimit, uint64(p.quotas.forks()), limitExclusive, 0, uint64(limit))
}

// SetAside keeps that many bytes free beyond the reserve, in place of what it
// kept before. It wraps ErrNoQuotas, and grows nothing, if they cannot be had.
func (p *Pool) SetAside(ctx context.Context, bytes int64) error {
	room, reserve, err := p.Room()
	if err != nil {
		return err
	}
	if room -= reserve; room < bytes {
		return fmt.Errorf("%w, so it must have room for all that the mounted forks could write: that is %s, and it can spare %s",
			ErrNoQuotas, size(bytes), size(max(0, room)))
	}
	p.growing.Lock()
	p.setAside = bytes
	p.growing.Unlock()
	return p.EnsureHeadroom(ctx)
}
