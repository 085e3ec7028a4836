// Package retention decides what Bulkhead keeps: which checkpoints have expired, which one last-good refers to, and
// what is removed when the pool is short of space.
//
// Its functions are pure. A list of checkpoints is in the order in which they were taken, and
// ages come from the catalog's monotonic clock, so the wall clock decides nothing.
package retention
