package catalog

import (
	"slices"
	"time"
)

// Cause is why a checkpoint was taken, which decides how long it is kept.
type Cause string

// The causes.
const (
	// Start is a fork's starting point, and Asked one that someone asked for.
	// Both stay until they are removed.
	Start Cause = "start"
	Asked Cause = "asked"
	// Loss precedes a call that destroys data.
	Loss Cause = "loss"
	// Replaced is what a reset replaced.
	Replaced Cause = "replaced"
	// Routine precedes a call that might, or comes from the schedule.
	Routine Cause = "routine"
	// Reviewed is the state of a fork that a diff showed, and that an apply takes its files from.
	Reviewed Cause = "reviewed"
)

// Checkpoint is a snapshot of a repo's image and secrets.
type Checkpoint struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Cause  Cause     `json:"cause"`
	// Digest names what a Reviewed checkpoint has changed.
	Digest string `json:"digest,omitempty"`
	// Size and Resume are the repo's at that time.
	Size   int64       `json:"size"`
	Resume []Container `json:"resume,omitempty"`
}

const day = 24 * time.Hour

// tier keeps checkpoints up to an age, at least spacing apart.
type tier struct {
	upTo, spacing time.Duration
}

var lossTiers = []tier{{time.Hour, 0}, {day, time.Minute}, {7 * day, 10 * time.Minute}, {30 * day, day}}

var retention = map[Cause][]tier{
	Loss:     lossTiers,
	Replaced: lossTiers,
	Routine:  {{6 * time.Hour, 0}, {day, 30 * time.Minute}, {7 * day, 23 * time.Hour}},
}

const (
	// After burstSize checkpoints closer than burstSpacing, the others are that far apart.
	burstSize    = 100
	burstSpacing = 10 * time.Second
)

// Expired returns the checkpoints that retention no longer keeps. Of several
// that lie close together it keeps the oldest, so what follows a checkpoint
// never pushes it out. The newest of each cause stays at any age.
func Expired(checkpoints []Checkpoint, now time.Time) (expired []Checkpoint) {
	for cause, tiers := range retention {
		same := slices.DeleteFunc(slices.Clone(checkpoints), func(c Checkpoint) bool { return c.Cause != cause })
		var lastKept time.Time
		crowded := 0
		for _, c := range same[:max(0, len(same)-1)] {
			gap := c.Time.Sub(lastKept)
			i := slices.IndexFunc(tiers, func(t tier) bool { return now.Sub(c.Time) <= t.upTo })
			if gap < burstSpacing {
				crowded++
			}
			if i < 0 || gap.Abs() < tiers[i].spacing || gap < burstSpacing && crowded > burstSize {
				expired = append(expired, c)
			} else {
				lastKept = c.Time
			}
		}
	}
	return expired
}

// LastGood returns the checkpoint from before the latest run of calls that
// destroyed data, such as those of one `compose down -v`. There is none if the
// repo went on for over an hour afterwards: going back would then lose much.
func LastGood(checkpoints []Checkpoint) (good Checkpoint, found bool) {
	var lastUsed time.Time
	for _, c := range slices.Backward(checkpoints) {
		if lastUsed.IsZero() && c.Cause != Replaced {
			lastUsed = c.Time
		}
		if c.Cause != Loss {
			continue
		}
		if found && good.Time.Sub(c.Time) > time.Minute || !found && lastUsed.Sub(c.Time) > time.Hour {
			break
		}
		good, found = c, true
	}
	return good, found
}
