package proxy

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"bulkhead/proxy/refusal"
)

func TestLargeRequestsAreBoundedForEachCallerAndInAll(t *testing.T) {
	limits := &Limits{}
	enter := func(uid uint32, patience time.Duration) (func(), error) {
		a, err := limits.connect(Caller{UID: uid})
		if err != nil {
			t.Fatal(err)
		}
		return a.reserveLarge(t.Context(), time.Now().Add(patience))
	}
	wantRefused := func(uid uint32) {
		t.Helper()
		_, err := enter(uid, 10*time.Millisecond)
		if refused, ok := errors.AsType[*refusal.Error](err); !ok || refused.Status != http.StatusTooManyRequests {
			t.Fatalf("caller %d: got %v", uid, err)
		}
	}
	const callers = largeInAll / largePerCaller
	for uid := range uint32(callers) {
		for range largePerCaller {
			leave, err := enter(uid, time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			defer leave()
		}
		wantRefused(uid)
	}
	wantRefused(callers)
	if held := len(limits.callers["#8"].large); held != 0 {
		t.Errorf("a refused caller keeps %d places", held)
	}
}
