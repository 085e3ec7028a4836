package volume

import (
	"cmp"
	"context"
	"fmt"
	"math"
)

// grain is the step of the expendables' limit, since each change dirties the filesystem.
const grain = 16 << 20

// reserve is the free space that only grands may take.
func (p *Pool) reserve(usage Usage) int64 {
	return max(minFree, min(p.headroom(usage)/2, usage.Total/4))
}

// limitExpendables lets them have what is free beyond the reserve. What they
// hold is read first, so a write in between only makes the limit tighter.
func (p *Pool) limitExpendables() error {
	if !p.HasQuotas() {
		return nil
	}
	held, err := p.readGroup(p.expendables(), "exclusive")
	current, currentErr := p.readGroup(p.expendables(), "max_exclusive")
	usage, usageErr := p.Usage()
	if err := cmp.Or(err, currentErr, usageErr); err != nil {
		return err
	}
	limit := held + max(0, usage.Free-p.reserve(usage))
	if p.config.MaxExpendable > 0 {
		limit = min(limit, p.config.MaxExpendable)
	}
	if limit = max(1, limit/grain*grain); limit == current {
		return nil
	}
	return p.quotaCall(btrfsGroupLimit, uint64(p.expendables()), limitExclusive, 0, uint64(limit))
}

func (p *Pool) expendablesAreFull() bool {
	if !p.HasQuotas() {
		return false
	}
	held, err := p.readGroup(p.expendables(), "exclusive")
	limit, limitErr := p.readGroup(p.expendables(), "max_exclusive")
	return err == nil && limitErr == nil && limit > 0 && limit-held < grain
}

// SetAside keeps that many bytes free beyond the reserve, in place of what it
// kept before. It wraps ErrNoQuotas, and grows nothing, if they cannot be had.
func (p *Pool) SetAside(ctx context.Context, bytes int64) error {
	usage, err := p.Usage()
	if err != nil {
		return err
	}
	room := usage.Free - p.reserve(usage)
	if p.embedded() {
		spare, err := spareOnHost(p.config.BackingFile)
		if err != nil {
			return err
		}
		room += min(spare, cmp.Or(p.config.MaxSize, math.MaxInt64)-usage.Total)
	}
	if room < bytes {
		return fmt.Errorf("%w, so it must have room for all that the mounted forks could write: that is %s, and it can spare %s",
			ErrNoQuotas, size(bytes), size(max(0, room)))
	}
	p.growing.Lock()
	p.setAside = bytes
	p.growing.Unlock()
	return p.EnsureHeadroom(ctx)
}

// ReserveIsFailing reports whether half of the reserve has gone, and the pool cannot grow to restore it.
func (p *Pool) ReserveIsFailing(ctx context.Context) bool {
	failing := func() bool {
		usage, err := p.Usage()
		return err == nil && usage.Free < p.reserve(usage)/2
	}
	if !p.HasQuotas() || !failing() {
		return false
	}
	_ = p.EnsureHeadroom(ctx) // Its outcome is measured below.
	return btrfsCommit(p.imagesDir()) == nil && failing()
}
