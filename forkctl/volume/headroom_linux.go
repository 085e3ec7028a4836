package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

const (
	defaultHeadroom = 2 << 30
	minFree         = 128 << 20 // below this, a pool is full
	growthUnit      = 64 << 20
)

// EnsureHeadroom grows an embedded pool ahead of need, and wraps ErrPoolFull if a pool is short of
// space all the same. When there is nothing to do it costs a few system calls.
func (p *Pool) EnsureHeadroom(ctx context.Context) error {
	p.growing.Lock()
	defer p.growing.Unlock()
	usage, err := p.Usage()
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	p.wasFull = p.wasFull || usage.Free < minFree
	obstacle := "its filesystem has no more room"
	if p.embedded() {
		if obstacle, err = p.grow(usage); err != nil {
			return fmt.Errorf("grow pool %s: %w", p.config.Dir, err)
		}
	}
	if err := p.limitForks(); err != nil {
		return fmt.Errorf("set the forks' quota: %w", err)
	}
	if usage.Free >= minFree {
		return nil
	}
	if p.kind == Btrfs { // What was deleted lately counts as free only after a commit.
		if err := btrfsCommit(p.imagesDir()); err != nil {
			return err
		}
	}
	if usage, err = p.Usage(); err != nil {
		return err
	}
	if usage.Free < minFree {
		return fmt.Errorf("%w: %s of %s is free, and %s", ErrPoolFull, size(usage.Free), size(usage.Total), obstacle)
	}
	return nil
}

func (p *Pool) headroom(usage Usage) int64 {
	return max(cmp.Or(p.config.Headroom, defaultHeadroom), minFree, (usage.Total-usage.Free)/8)
}

// freeAfterGrowth overshoots, so that the pool grows in few steps.
func freeAfterGrowth(want int64) int64 { return want + want/4 + growthUnit }

// grow takes one step if one is due, and says what stands in the way of a larger one.
func (p *Pool) grow(usage Usage) (obstacle string, err error) {
	if !p.lockResizing(usage.Free < p.reserve(usage)) {
		return "", nil
	}
	defer p.resizing.Unlock()
	file := p.backing.path
	var st unix.Stat_t
	if err := unix.Stat(file, &st); err != nil {
		return "", &os.PathError{Op: "stat", Path: file, Err: err}
	}
	holes := max(0, st.Size-st.Blocks*512) // fstrim and sparse copies make these.
	want := p.headroom(usage) + p.setAside
	if usage.Free >= want && holes == 0 {
		return "", nil
	}
	spare, err := spareOnHost(file)
	if err != nil {
		return "", err
	}
	obstacle = "the disk that holds " + file + " is nearly full"
	if spare < holes {
		return obstacle, nil
	}
	target := st.Size
	if usage.Free < want {
		spare -= holes
		// If only forks need the growth, leave the host as much free space as they use.
		if held := p.quotas.usedByForks(); p.config.MaxExpendable == 0 && usage.Free+held >= want && usage.Free >= p.reserve(usage) {
			spare -= held
		}
		target += min(freeAfterGrowth(want)-usage.Free, spare)
	}
	if limit := p.config.MaxSize; limit != 0 && target >= limit {
		target, obstacle = limit, "it has reached its limit of "+size(limit)
	}
	target = max(st.Size, target/growthUnit*growthUnit)
	if target == st.Size && holes == 0 && usage.Total > st.Size-growthUnit {
		return obstacle, nil
	}
	from := st.Size
	if holes > 0 {
		from = 0
	}
	switch err := allocate(file, from, target); {
	case errors.Is(err, unix.EFBIG): // On ext4, at 16 TiB.
		obstacle = file + " is as large as its filesystem allows"
	case errors.Is(err, unix.ENOSPC):
		return obstacle, nil
	case err != nil:
		return "", err
	}
	return obstacle, p.backing.expandFilesystem()
}

// spareOnHost is what path's disk can give, after a reserve for the host itself.
func spareOnHost(path string) (int64, error) {
	total, free, err := diskSpace(path)
	return max(0, free-min(max(total/20, 256<<20), 5<<30)), err
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }
