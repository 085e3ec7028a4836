package forkctl

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/retention"
	"bulkhead/forkctl/volume"
)

const (
	reclaimInterval = 250 * time.Millisecond
	// A search that found nothing to remove is repeated once the pool has lost resurveyBytes, or after resurveyAfter.
	resurveyBytes = 16 << 20
	resurveyAfter = 5 * time.Second
	// retryAfter is how long something that could not be removed is passed over.
	retryAfter = time.Minute
)

// reclaimer gives up checkpoints and forks, in retention's order, before a grand can run out
// of space. No quota can do that: a snapshot keeps whatever its grand overwrites.
type reclaimer struct {
	m *Manager

	searchAgain time.Time
	roomThen    int64
	failed      map[string]time.Time
}

func (c *reclaimer) run() {
	for c.removeNext(c.m.closing) {
	}
}

// pressure counts a pool that cannot be measured as ample, so that nothing is removed on a guess.
func (c *reclaimer) pressure() (_ retention.Pressure, room int64) {
	room, reserve, err := c.m.pool.Room()
	if err != nil {
		return retention.Ample, 0
	}
	return retention.PressureOf(room, reserve), room
}

// removeNext reports whether it should be called again at once.
func (c *reclaimer) removeNext(ctx context.Context) bool {
	pressure, room := c.pressure()
	if pressure == retention.Ample {
		if c.m.Shortage() != nil {
			c.m.setShortage(nil)
		}
		c.searchAgain, c.failed = time.Time{}, nil
		return false
	}
	if ctx.Err() != nil || time.Now().Before(c.searchAgain) && room > c.roomThen-resurveyBytes {
		return false
	}
	began := time.Now()
	repos := map[string]*Repo{}
	next, found := c.choose(repos)
	c.searchAgain, c.roomThen = time.Now().Add(max(resurveyAfter, 10*time.Since(began))), room
	if !found {
		c.m.setShortage(&Shortage{Room: room})
		return false
	}
	c.m.setShortage(&Shortage{room, &next})
	if pressure < next.Rank.GoesAt() {
		return false
	}
	// Space that is on its way back may be enough.
	if err := c.m.pool.Settle(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("wait for the pool", "error", err)
	}
	if pressure, _ = c.pressure(); pressure >= next.Rank.GoesAt() && ctx.Err() == nil {
		err := c.remove(ctx, repos[next.GUID], next)
		if slog.Warn("reclaim space", "removed", next.String(), "error", err); err != nil {
			if c.failed == nil {
				c.failed = map[string]time.Time{}
			}
			c.failed[next.GUID+next.Checkpoint.ID] = time.Now()
		}
	}
	c.searchAgain = time.Time{}
	return true
}

// choose fills repos, by GUID. What a candidate holds is measured on the disk, so
// nothing goes for space that it does not have.
func (c *reclaimer) choose(repos map[string]*Repo) (retention.Candidate, bool) {
	var facts []retention.Repo
	var grands []string
	for _, r := range c.m.ListAll() {
		record := r.Record()
		if r.record.CheckUsable() == nil {
			repos[r.record.GUID], facts = r, append(facts, retention.Repo{Repo: record, InUse: r.inUse()})
		}
		image := r.record.GUID
		if record.Intent == catalog.Resetting {
			image = r.Checkpoints.ImageID(record.ResetTo)
		}
		if _, err := os.Stat(c.m.pool.ImagePath(image)); err == nil && record.Kind.IsGrand() {
			grands = append(grands, image)
		}
	}
	order := slices.DeleteFunc(retention.Order(facts, c.m.catalog.Now()), func(candidate retention.Candidate) bool {
		return time.Since(c.failed[candidate.GUID+candidate.Checkpoint.ID]) < retryAfter
	})
	needed := sync.OnceValues(func() (volume.Extents, error) { return c.m.pool.Extents(grands...) })
	var unmeasured error
	next, found := retention.Next(order, func(candidates ...retention.Candidate) int64 {
		var images []string
		for _, candidate := range candidates {
			r, checkpoints := repos[candidate.GUID], []catalog.Checkpoint{candidate.Checkpoint}
			if candidate.IsFork() {
				images, checkpoints = append(images, r.record.GUID), r.Record().Checkpoints
			}
			for _, checkpoint := range checkpoints {
				images = append(images, r.Checkpoints.ImageID(checkpoint.ID))
			}
		}
		own, err := c.m.pool.Extents(images...)
		theirs, theirErr := needed()
		if err := cmp.Or(err, theirErr); err != nil {
			if !errors.Is(err, fs.ErrNotExist) { // Otherwise it was removed meanwhile.
				unmeasured = err
			}
			return 0
		}
		return own.Beyond(theirs)
	})
	if unmeasured != nil {
		slog.Error("measure what can be reclaimed", "error", unmeasured)
	}
	return next, found
}

func (c *reclaimer) remove(ctx context.Context, r *Repo, candidate retention.Candidate) error {
	if !candidate.IsFork() {
		return r.Checkpoints.Reclaim(ctx, candidate.Checkpoint.ID, candidate.Rank.IsAnnounced())
	}
	if candidate.Rank != retention.TrashedFork && candidate.Rank != retention.ForkInUse && r.inUse() {
		return nil // Someone has come in since, so the order has changed.
	}
	err := r.removeAutomatically("repo.evict", catalog.Deleting)
	if parent, parentErr := r.Parent(); err == nil && parentErr == nil && candidate.Rank.IsAnnounced() {
		return parent.Checkpoints.Announce(catalog.Reclaimed{Fork: r.Name()})
	}
	return err
}
