package minheap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapIsCollectedLessOften(t *testing.T) {
	settlesAt := func(isWanted func(percent uint64) bool) {
		t.Helper()
		require.Eventually(t, func() bool {
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			return isWanted(sample[0].Value.Uint64())
		}, time.Minute, time.Millisecond)
	}
	large := make([]byte, minHeap)
	settlesAt(func(percent uint64) bool { return percent == usualPercent })
	runtime.KeepAlive(large)
	settlesAt(func(percent uint64) bool { return percent > usualPercent })
}
