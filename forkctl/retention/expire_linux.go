package retention

import (
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
)

const day = 24 * time.Hour

// tier keeps checkpoints up to an age, at least spacing apart.
type tier struct {
	upTo, spacing time.Duration
}

// schedule is the retention of one class of checkpoints.
type schedule struct {
	applies func(catalog.Checkpoint) bool
	tiers   []tier
	// After burstSize checkpoints closer than burstSpacing, the others are that far apart.
	burstSpacing time.Duration
}

const burstSize = 100

var (
	undoTiers = []tier{{time.Hour, 0}, {day, time.Minute}, {7 * day, 10 * time.Minute}, {30 * day, day}}
	schedules = []schedule{
		{precedesDataLoss, []tier{{day, 0}, {7 * day, 10 * time.Minute}, {30 * day, day}}, time.Minute},
		{func(c catalog.Checkpoint) bool { return c.Cause == catalog.Loss && !precedesDataLoss(c) }, undoTiers, 10 * time.Second},
		{func(c catalog.Checkpoint) bool { return c.Cause == catalog.Replaced }, undoTiers, 10 * time.Second},
		{
			func(c catalog.Checkpoint) bool { return c.Cause == catalog.Routine },
			[]tier{{6 * time.Hour, 0}, {day, 30 * time.Minute}, {7 * day, 23 * time.Hour}}, 10 * time.Second,
		},
	}
)

// precedesDataLoss holds unless the call is known to have removed no more than a container.
func precedesDataLoss(c catalog.Checkpoint) bool {
	return c.Cause == catalog.Loss && (c.Removed == nil || c.Removed.VolumeCount > 0 || c.Removed.Files)
}

// IsRecentLoss reports whether c is from before a loss of data, and in its first day.
// Such a checkpoint is not removed without telling its users.
func IsRecentLoss(c catalog.Checkpoint, now catalog.Stamp) bool {
	return precedesDataLoss(c) && now.Sub(c.TakenAt()) <= day
}

// Expired returns the checkpoints that retention no longer keeps. Of several
// that lie close together it keeps the oldest, so what follows a checkpoint
// never pushes it out. The newest of each class stays at any age.
func Expired(checkpoints []catalog.Checkpoint, now catalog.Stamp) (expired []catalog.Checkpoint) {
	for _, s := range schedules {
		class := slices.DeleteFunc(slices.Clone(checkpoints), func(c catalog.Checkpoint) bool { return !s.applies(c) })
		var lastKept catalog.Stamp
		crowded := 0
		for _, c := range class[:max(0, len(class)-1)] {
			gap := c.TakenAt().Sub(lastKept).Abs()
			i := slices.IndexFunc(s.tiers, func(t tier) bool { return now.Sub(c.TakenAt()) <= t.upTo })
			if gap < s.burstSpacing {
				crowded++
			}
			if i < 0 || gap < s.tiers[i].spacing || gap < s.burstSpacing && crowded > burstSize {
				expired = append(expired, c)
			} else {
				lastKept = c.TakenAt()
			}
		}
	}
	return expired
}
