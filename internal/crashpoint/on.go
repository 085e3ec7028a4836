//go:build crashpoints

package crashpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

// turns is how often a loop is cut short: after its first turn, and after its second.
const turns = 2

var (
	mu     sync.Mutex
	passed = map[string]int{}
)

// Pass kills the process if this point is new. A point is a chain of calls, and a turn of it.
func Pass() {
	root := os.Getenv("BULKHEAD_ROOT")
	if root == "" || os.Geteuid() != 0 {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	list, err := os.OpenFile(filepath.Join(root, "crashpoints"), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		clear(passed)
		return
	}
	defer list.Close()
	chain := callers()
	if only, _ := os.ReadFile(list.Name() + ".only"); !regexp.MustCompile(string(only)).MatchString(chain) {
		return
	}
	passed[chain]++
	point := fmt.Appendf(nil, "turn %d of%s\n", min(passed[chain], turns), chain)
	reached, readErr := io.ReadAll(list)
	if bytes.Contains(reached, point) {
		return
	}
	if _, err := list.Write(point); err != nil || readErr != nil {
		panic(errors.Join(readErr, err))
	}
	self, _ := os.FindProcess(os.Getpid()) // It is there.
	panic(self.Kill())
}

func callers() string {
	var chain strings.Builder
	var counters [128]uintptr
	const own = 3 // runtime.Callers, this function and Pass.
	frames := runtime.CallersFrames(counters[:runtime.Callers(own, counters[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasSuffix(frame.Function, "/crashpoint.Shared") {
			break
		}
		if strings.HasPrefix(frame.Function, "bulkhead/") {
			fmt.Fprintf(&chain, " %s:%d", strings.TrimSuffix(strings.TrimSuffix(filepath.Base(frame.File), ".go"), "_linux"), frame.Line)
		}
	}
	return chain.String()
}
