package scrub

import (
	"context"
	"errors"
	"sync"
	"time"

	"bulkhead/forkctl/volume"
	"bulkhead/secretsfs/scan"
)

// refreshInterval is how often a scan in the background catches up with a grand, so that its next fork has less to read.
const refreshInterval = 10 * time.Minute

// ErrUnmounting ends a scan that would keep an image mounted.
var ErrUnmounting = errors.New("the repo is being stopped")

// Baseline is an index, and the point in its image's history from which changes count.
//
// It is valid for that image, and for any clone that is made afterwards. It is not valid for an earlier clone, because
// a file that lost a credential in between would look unchanged. So a fork takes its parent's Baseline before it clones
// the image.
type Baseline struct {
	Index *scan.Index
	Mark  volume.Mark
}

// Cache keeps a repo's latest Baseline, and runs the scans of its mounted image one at a time. The zero value is ready.
type Cache struct {
	mu       sync.Mutex
	baseline Baseline
	due      time.Time
	running  *run
	paused   int
}

type run struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	// awaited ends once another scan waits for this one.
	awaited context.Context
	await   context.CancelFunc
}

func newRun(ctx context.Context) (context.Context, *run) {
	r := &run{done: make(chan struct{})}
	ctx, r.cancel = context.WithCancelCause(ctx)
	r.awaited, r.await = context.WithCancel(ctx)
	return ctx, r
}

// Load returns the zero Baseline before the first scan.
func (c *Cache) Load() Baseline {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.baseline
}

// Store keeps a Baseline for the next scan.
func (c *Cache) Store(baseline Baseline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.baseline = baseline
}

// Run calls work once no other scan runs. One in the background goes at full speed meanwhile.
func (c *Cache) Run(ctx context.Context, work func(context.Context) error) error {
	ctx, own := newRun(ctx)
	defer own.cancel(nil)
	for {
		other, err := c.begin(own)
		if err != nil {
			return err
		}
		if other == nil {
			defer c.end()
			return work(ctx)
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// begin returns the scan to wait for, or nil if it is own's turn.
func (c *Cache) begin(own *run) (*run, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.paused > 0:
		return nil, ErrUnmounting
	case c.running == nil:
		c.running = own
		return nil, nil
	}
	c.running.await()
	return c.running, nil
}

func (c *Cache) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.running.done)
	c.running = nil
}

// Refresh starts work in the background, unless it has done so lately. work must call pace often.
func (c *Cache) Refresh(ctx context.Context, work func(ctx context.Context, pace func())) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil || c.paused > 0 || time.Now().Before(c.due) {
		return
	}
	ctx, own := newRun(ctx)
	c.running, c.due = own, time.Now().Add(refreshInterval)
	go func() {
		defer own.cancel(nil)
		defer c.end()
		work(ctx, own.pacer())
	}()
}

// pacer returns a function that sleeps 49 times as long as the work since its last call, until another scan waits for
// this one. A nice value would not work: it applies only within a cgroup, and each cell has its own.
func (r *run) pacer() func() {
	const burst, restFactor, longestRest = 5 * time.Millisecond, 49, 5 * time.Second
	resumed := time.Now()
	return func() {
		if worked := time.Since(resumed); worked >= burst {
			select {
			case <-time.After(min(worked*restFactor, longestRest)):
			case <-r.awaited.Done():
			}
			resumed = time.Now()
		}
	}
}

// Pause ends the scan that runs, and refuses others until resume is called.
func (c *Cache) Pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused++; c.running != nil {
		c.running.cancel(ErrUnmounting)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.paused--
	}
}
