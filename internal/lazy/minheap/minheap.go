// Package minheap, once imported, lets the heap reach 32 MB before it is collected, unless GOGC is set.
//
// With Go's own minimum of 4 MB, collecting takes a sixth of a short command's time and as much of the proxy's. This runs
// before the dependencies allocate, because Go initializes the packages that are ready in the order of their paths.
package minheap

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
)

const (
	minHeap = 32 << 20
	// goMinHeap is the runtime's minimum at usualPercent. It grows in proportion to GOGC.
	goMinHeap    = 4 << 20
	usualPercent = 100
)

func init() {
	if _, isSet := syscall.Getenv("GOGC"); !isSet {
		adjust(0)
	}
}

// adjust sets GOGC for a heap with that much live data, and does so again after the next collection.
func adjust(live uint64) {
	debug.SetGCPercent(percentFor(live))
	runtime.AddCleanup(new(*byte), func(struct{}) {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		adjust(sample[0].Value.Uint64())
	}, struct{}{})
}

func percentFor(live uint64) int {
	if live < goMinHeap {
		return usualPercent * minHeap / goMinHeap
	}
	return max(usualPercent, int(usualPercent*minHeap/live)-usualPercent)
}
