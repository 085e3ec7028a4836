package firstgc

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func percent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyTheFirstCollectionWaits(t *testing.T) {
	if atStart != patient {
		t.Fatalf("the program began with GOGC=%d", atStart)
	}
	for deadline := time.Now().Add(time.Minute); percent() == patient; time.Sleep(time.Millisecond) {
		if runtime.GC(); time.Now().After(deadline) {
			t.Fatal("the usual setting never came back")
		}
	}
}

var atStart uint64

// A file's init runs after those of the files that sort before it.
func init() { atStart = percent() }
