// Bulkhead-cell is the small program inside cells and sandboxes. Only the
// daemon and dockerd start it.
package main

import (
	"runtime"

	"bulkhead/isolate/inside"
)

// Namespaces and capabilities belong to a thread, so main stays on one.
func init() { runtime.LockOSThread() }

func main() { inside.Main() }
