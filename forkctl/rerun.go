package forkctl

import "sync/atomic"

// rerun runs work in one goroutine at a time, and loses no request for it.
type rerun struct {
	requests atomic.Int32
}

// do returns at once if work is under way, which then runs once more.
func (r *rerun) do(work func()) {
	if r.requests.Add(1) > 1 {
		return
	}
	for {
		seen := r.requests.Load()
		work()
		if r.requests.CompareAndSwap(seen, 0) {
			return
		}
	}
}
