package scrub

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/volume"
	"bulkhead/isolate/thread"
	"bulkhead/secretsfs/scan"
)

// refreshInterval is how often a scan in the background catches up with a grand, so that its next fork has less to read.
const refreshInterval = 10 * time.Minute

// ErrUnmounting ends a scan that would keep an image mounted.
var ErrUnmounting = errors.New("the repo is being stopped")

// Baseline is an index, and the point in its image's history from which changes count.
//
// It is valid for that image, and for any clone that is made afterwards. For an earlier clone it is not: a file
// that lost a credential in between would pass for unchanged. So a fork takes its parent's before it clones.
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
	// thread is that of a scan at low priority, while it runs.
	thread int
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

// Run calls work once no other scan runs. One in the background is given normal priority meanwhile.
func (c *Cache) Run(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	own := &run{cancel: cancel, done: make(chan struct{})}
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
	case c.running.thread != 0:
		setPriority(c.running.thread, 0)
	}
	return c.running, nil
}

func (c *Cache) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.running.done)
	c.running = nil
}

// Refresh starts work in the background, at low priority, unless it has done so lately.
func (c *Cache) Refresh(ctx context.Context, work func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil || c.paused > 0 || time.Now().Before(c.due) {
		return
	}
	ctx, cancel := context.WithCancelCause(ctx)
	own := &run{cancel: cancel, done: make(chan struct{})}
	c.running, c.due = own, time.Now().Add(refreshInterval)
	go func() {
		defer cancel(nil)
		_ = thread.Disposable(func() error {
			defer c.end()
			const nice = 15
			c.mu.Lock()
			own.thread = unix.Gettid()
			setPriority(own.thread, nice)
			c.mu.Unlock()
			work(ctx)
			return nil
		})
	}()
}

// setPriority sets a thread's share of the disk too, which follows its nice value. Where it fails, only speed is lost.
func setPriority(thread, nice int) { _ = unix.Setpriority(unix.PRIO_PROCESS, thread, nice) }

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
