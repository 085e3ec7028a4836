// Package firstgc, once imported, puts off the first garbage collection until the heap has 32 MB.
//
// The program's dependencies allocate more than the usual 4 MB as they are initialised, and collecting
// that took a quarter of a short command's time. This runs before them, because Go initialises the
// packages that are ready in the order of their paths.
package firstgc

import (
	"runtime"
	"runtime/debug"
)

// patient is a GOGC. The first collection's goal grows with it.
const patient = 800

func init() {
	runtime.AddCleanup(new(*byte), restore, debug.SetGCPercent(patient))
}

// restore leaves alone a setting that the program has chosen since.
func restore(usual int) {
	if chosen := debug.SetGCPercent(usual); chosen != patient {
		debug.SetGCPercent(chosen)
	}
}
