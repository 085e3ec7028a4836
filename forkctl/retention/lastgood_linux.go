package retention

import (
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
)

// maxNamed bounds what one call adds to the record.
const maxNamed = 5

// WithOutcome returns the checkpoints, after recording in one of them what the call that followed it removed: a
// container, and the volumes that are in before but not in after. Both lists must be sorted. If the call removed
// nothing, the checkpoint becomes a routine one.
func WithOutcome(checkpoints []catalog.Checkpoint, id, container string, before, after []string) []catalog.Checkpoint {
	i := slices.IndexFunc(checkpoints, func(c catalog.Checkpoint) bool { return c.ID == id })
	if i < 0 {
		return checkpoints
	}
	removed := catalog.Removed{Container: container}
	for _, name := range before {
		if _, kept := slices.BinarySearch(after, name); !kept {
			if removed.VolumeCount++; removed.VolumeCount <= maxNamed {
				removed.Volumes = append(removed.Volumes, name)
			}
		}
	}
	checkpoints = slices.Clone(checkpoints)
	if checkpoints[i].Removed = &removed; container == "" && removed.VolumeCount == 0 {
		checkpoints[i].Cause = catalog.Routine
	}
	return checkpoints
}

// Incident is a series of destructive calls, such as those of one `compose down -v`, given as the checkpoint before
// each call. It ends after a minute's pause, or when the repo is used for something else.
type Incident []catalog.Checkpoint

// incidentPause is a little longer than the spacing to which a burst of checkpoints is thinned, so that thinning does
// not split an incident.
const incidentPause = time.Minute + 10*time.Second

// Point returns the checkpoint from before the incident.
func (i Incident) Point() catalog.Checkpoint { return i[0] }

func (i Incident) end() catalog.Stamp { return i[len(i)-1].TakenAt() }

// lostData does not hold for a deployment or a removed container, which are everyday events.
func (i Incident) lostData() bool {
	return slices.ContainsFunc(i, func(c catalog.Checkpoint) bool { return c.Removed == nil || c.Removed.VolumeCount > 0 })
}

// Doubt is the reason why last-good cannot be resolved to a checkpoint.
type Doubt string

// The doubts.
const (
	NoLoss    Doubt = "no call is known to have removed anything since it was created or last reset"
	Stale     Doubt = "it has been in use for over an hour since anything was removed"
	Ambiguous Doubt = "more than one checkpoint is likely"
	Reclaimed Doubt = "a checkpoint from before a recent loss is gone"
)

// LastGoodError lists the incidents that the user may have meant, newest first.
type LastGoodError struct {
	Doubt     Doubt
	Incidents []Incident
}

func (e *LastGoodError) Error() string { return "has no last-good checkpoint: " + string(e.Doubt) }

// LastGood returns the checkpoint from before the latest incident, or a *LastGoodError
// unless that is clearly the one that is wanted.
func LastGood(checkpoints []catalog.Checkpoint, reclaimed []catalog.Reclaimed) (catalog.Checkpoint, error) {
	refuse := func(doubt Doubt, listed []Incident) (catalog.Checkpoint, error) {
		return catalog.Checkpoint{}, &LastGoodError{doubt, listed}
	}
	var resetAt, lastUsed catalog.Stamp
	sinceReset := checkpoints
	for i, c := range checkpoints {
		if c.ResetTo != "" {
			sinceReset, resetAt = checkpoints[i+1:], c.TakenAt()
		} else if c.Cause != catalog.Replaced {
			lastUsed = c.TakenAt()
		}
	}
	open := incidents(sinceReset)
	for _, gone := range reclaimed {
		at := gone.Checkpoint.TakenAt()
		if !precedesDataLoss(gone.Checkpoint) || at < resetAt {
			continue
		}
		// A removed checkpoint does not matter if it is from the middle of the latest incident, or from long before it.
		if len(open) == 0 || at > open[0].end() || at <= open[0].Point().TakenAt() && open[0].Point().TakenAt().Sub(at) <= day {
			return refuse(Reclaimed, incidents(checkpoints))
		}
	}
	if len(open) == 0 {
		return refuse(NoLoss, incidents(checkpoints))
	}
	latest := open[0]
	if lastUsed.Sub(latest.end()) > time.Hour {
		return refuse(Stale, open)
	}
	likely := []Incident{latest}
	for _, earlier := range open[1:] {
		if latest.Point().TakenAt().Sub(earlier.end()) <= day && (earlier.lostData() || !latest.lostData()) {
			likely = append(likely, earlier)
		}
	}
	if len(likely) > 1 {
		return refuse(Ambiguous, likely)
	}
	return latest.Point(), nil
}

// incidents returns the newest first.
func incidents(checkpoints []catalog.Checkpoint) (found []Incident) {
	used := false
	for _, c := range checkpoints {
		used = used || c.AfterUse // A call that removed nothing has become Routine, and still carries this.
		if c.Cause != catalog.Loss {
			continue
		}
		if last := len(found) - 1; last < 0 || used || c.TakenAt().Sub(found[last].end()).Abs() > incidentPause {
			found = append(found, Incident{c})
		} else {
			found[last] = append(found[last], c)
		}
		used = false
	}
	slices.Reverse(found)
	return found
}
