package forkctl

import (
	"time"

	"bulkhead/forkctl/catalog"
)

// idleAfter bridges the pauses between the commands of someone who works in a fork.
const idleAfter = 15 * time.Minute

// inUse reports whether a fork has an operation, shell or connection, or had one lately. One
// that was made to last less than idleAfter is idle that much sooner.
func (r *Repo) inUse() bool {
	pause := idleAfter
	if record := r.Record(); record.Expires.After(record.Created) {
		pause = min(pause, record.Expires.Sub(record.Created))
	}
	return r.activity.Idle() < pause || len(r.turn) > 0 || len(r.viewing) > 0
}

// noteWork records that a fork may now differ from its starting point, or from its last review.
func (r *Repo) noteWork() error {
	if r.Record().Work == catalog.WorkUnreviewed {
		return nil
	}
	return r.update(func(record *catalog.Repo) { record.Work = catalog.WorkUnreviewed })
}
