package forkctl

import (
	"log/slog"
	"net/netip"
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

// admitToPort counts a client of a fork's published port as someone who works in it.
func (r *Repo) admitToPort(protocol string, client, host netip.AddrPort) bool {
	if !r.m.config.AdmitToPort(r, protocol, client, host) {
		return false
	}
	r.activity.Begin()()
	if err := r.noteWork(); err != nil {
		slog.Warn("note the use of a fork", "repo", r.name, "error", err)
	}
	return true
}

// noteWork records that a fork may now differ from its starting point, or from its last review.
func (r *Repo) noteWork() error {
	if r.Record().Work == catalog.WorkUnreviewed {
		return nil
	}
	return r.update(func(record *catalog.Repo) { record.Work = catalog.WorkUnreviewed })
}
