package catalog

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Stamp is a reading of the catalog's monotonic clock, in milliseconds.
//
// Whatever removes data with age goes by this clock. It advances only while a daemon runs, and
// the next one continues from there, so it never runs ahead of real time, whatever is done to the
// wall clock. It starts at the Unix time, which lets a record without stamps use its wall times.
type Stamp int64

// Sub returns the time from earlier to s.
func (s Stamp) Sub(earlier Stamp) time.Duration { return time.Duration(s-earlier) * time.Millisecond }

// Add returns the reading d after s.
func (s Stamp) Add(d time.Duration) Stamp { return s + Stamp(d.Milliseconds()) }

func stampOr(stamp Stamp, wall time.Time) Stamp { return cmp.Or(stamp, Stamp(wall.UnixMilli())) }

// TakenAt returns when the checkpoint was taken.
func (c Checkpoint) TakenAt() Stamp { return stampOr(c.Stamp, c.Time) }

// TrashedAt returns when a repo that is in the trash went there.
func (r Repo) TrashedAt() Stamp { return stampOr(r.TrashedStamp, r.Trashed) }

// Deadline returns when the repo is due to be purged from the trash, or to expire into it.
func (r Repo) Deadline() (_ Stamp, has bool) {
	if !r.Trashed.IsZero() {
		return r.TrashedAt().Add(TrashPeriod), true
	}
	return stampOr(r.ExpiresStamp, r.Expires), !r.Kind.IsGrand() && !r.Expires.IsZero()
}

// SetExpiry makes the repo expire as long from now as the wall clock is from at. The zero time is never.
func (r *Repo) SetExpiry(at time.Time, now Stamp) {
	if r.Expires, r.ExpiresStamp = at, 0; !at.IsZero() {
		r.ExpiresStamp = now.Add(time.Until(at))
	}
}

type savedClock struct {
	Version int   `json:"version"`
	Now     Stamp `json:"now"`
}

// Now reads the clock. Load starts it.
func (c *Catalog) Now() Stamp { return c.bootStamp + sinceBoot() }

func sinceBoot() Stamp {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every supported kernel has this clock.
	return Stamp(now.Nano() / 1e6)
}

// startClock continues from the latest reading that was stored. If the saved one is lost, things are only kept longer.
func (c *Catalog) startClock(sources ...map[string]entry) {
	var saved savedClock
	if content, err := os.ReadFile(c.clockFile); err != nil || json.Unmarshal(content, &saved) != nil || saved.Version != version {
		saved.Now = 0
	}
	var stamped Stamp
	var latest time.Time
	for _, entries := range sources {
		for _, e := range entries {
			stamped = max(stamped, e.Repo.TrashedStamp)
			latest = later(latest, later(e.Repo.Created, e.Repo.Trashed))
			for _, checkpoint := range e.Repo.Checkpoints {
				stamped, latest = max(stamped, checkpoint.Stamp), later(latest, checkpoint.Time)
			}
		}
	}
	if now := time.Now(); latest.IsZero() || latest.After(now) {
		latest = now
	}
	c.bootStamp = stampOr(max(saved.Now, stamped), latest) - sinceBoot()
	c.SaveClock()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// SaveClock stores the present reading. It is not flushed: losing it is harmless.
func (c *Catalog) SaveClock() {
	content, _ := json.Marshal(savedClock{version, c.Now()}) // Numbers always encode.
	if err := os.WriteFile(c.clockFile, content, 0o600); err != nil {
		slog.Debug("save the clock", "error", err)
	}
}
