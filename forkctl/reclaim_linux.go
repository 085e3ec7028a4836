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

func (m *Manager) keepReserve() {
	c := reclaimer{m: m}
	m.setShortage(nil)
	m.every(reclaimInterval, func() {
		for c.removeNext(m.closing) {
		}
	})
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
		if r.whole() == nil {
			repos[r.guid], facts = r, append(facts, retention.Repo{Repo: record, InUse: r.inUse()})
		}
		image := r.guid
		if record.Intent == catalog.Resetting {
			image = r.imageOf(catalog.Checkpoint{ID: record.ResetTo})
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
				images, checkpoints = append(images, r.guid), r.Record().Checkpoints
			}
			for _, checkpoint := range checkpoints {
				images = append(images, r.imageOf(checkpoint))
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
		r.history.Lock()
		defer r.history.Unlock()
		if _, err := r.FindCheckpoint(candidate.Checkpoint.ID); err != nil || r.whole() != nil {
			return cmp.Or(err, r.whole())
		}
		c.m.pool.DropBallastIfFull()
		return r.reclaim(ctx, candidate.Checkpoint, candidate.Rank.IsAnnounced())
	}
	if candidate.Rank != retention.TrashedFork && candidate.Rank != retention.ForkInUse && r.inUse() {
		return nil // Someone has come in since, so the order has changed.
	}
	err := r.automatically("repo.evict", func() error { return r.Purge(ctx, unattended(r.name)) })
	if parent, parentErr := r.Parent(); err == nil && parentErr == nil && candidate.Rank.IsAnnounced() {
		return parent.announce(catalog.Reclaimed{Fork: r.name})
	}
	return err
}

// reclaim removes a checkpoint before its time, and needs history held. One that users
// would miss stays unless they can be told; a full audit log saves no other.
func (r *Repo) reclaim(ctx context.Context, checkpoint catalog.Checkpoint, announced bool) error {
	err := r.m.config.Record("repo.reclaim", r.name, checkpoint.ID)
	if announced {
		checkpoint.Resume = nil
		if err != nil {
			return err
		}
		if err := r.announce(catalog.Reclaimed{Checkpoint: checkpoint}); err != nil {
			return err
		}
	}
	return r.forget(context.WithoutCancel(ctx), checkpoint)
}

func (r *Repo) announce(gone catalog.Reclaimed) error {
	gone.At = r.m.catalog.Now()
	return r.update(func(record *catalog.Repo) { record.Reclaimed = retention.Announce(record.Reclaimed, gone) })
}

// Reclaimed returns what was lately removed before its time, of the repo's checkpoints and forks.
func (r *Repo) Reclaimed() []catalog.Reclaimed {
	return retention.Announced(r.Record().Reclaimed, r.m.catalog.Now())
}

// trimTrash keeps expired forks from taking every network id.
func (m *Manager) trimTrash() {
	forks := slices.DeleteFunc(m.Trash(), func(r *Repo) bool { return r.Record().Kind.IsGrand() })
	for _, r := range forks[:max(0, len(forks)-m.config.Forks.Count)] {
		err := r.automatically("repo.evict", func() error { return r.Purge(m.closing, unattended(r.name)) })
		if err != nil && !errors.Is(err, ErrNotFound) && m.closing.Err() == nil {
			slog.Error("trim the trash", "repo", r.name, "error", err)
		}
	}
}
