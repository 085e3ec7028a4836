package proxy

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"bulkhead/proxy/refusal"
)

// Limits bounds what each caller may use. A caller is a tenant, or without one a uid. Zero is no limit.
type Limits struct {
	Connections int
	// Rate is in requests a second. A caller who has been idle may use five seconds' worth at once.
	Rate int
	// Admit, if set, is asked for each connection within these limits. The text of its error goes into a 429.
	Admit func(Caller) (release func(), _ error)

	mu      sync.Mutex
	callers map[string]*allowance
	large   chan struct{}
}

// allowance is one caller's share. A nil one has no limit.
type allowance struct {
	limits      *Limits
	connections int
	requests    *rate.Limiter
	large       chan struct{}
}

// How many large requests may be in memory at once, for one caller and for one Limits. There is no process-wide limit,
// because a fork could use it to block a grand's requests.
const largePerCaller, largeInAll = 4, 32

// reserveLarge is a relay.ReserveFunc. A caller takes one of its own slots first, so that it cannot occupy all the
// shared ones.
func (a *allowance) reserveLarge(ctx context.Context, due time.Time) (release func(), _ error) {
	if a == nil {
		return func() {}, nil
	}
	ctx, cancel := context.WithDeadline(ctx, due)
	defer cancel()
	var held []chan struct{}
	release = func() {
		for _, slots := range held {
			<-slots
		}
	}
	for _, slots := range []chan struct{}{a.large, a.limits.large} {
		select {
		case slots <- struct{}{}:
			held = append(held, slots)
		case <-ctx.Done():
			release()
			return nil, refusal.New(http.StatusTooManyRequests, "limit", "the limit of %d requests of over 64 KiB at once has been reached", cap(slots)).
				WithHint("try again when they have ended")
		}
	}
	return release, nil
}

func (l *Limits) connect(caller Caller) (*allowance, error) {
	if l == nil {
		return nil, nil
	}
	key := cmp.Or(caller.Tenant, "#"+strconv.FormatUint(uint64(caller.UID), 10))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil {
		l.callers, l.large = map[string]*allowance{}, make(chan struct{}, largeInAll)
	}
	a := l.callers[key]
	if a == nil {
		a = &allowance{limits: l, requests: rate.NewLimiter(rate.Limit(l.Rate), 5*l.Rate), large: make(chan struct{}, largePerCaller)}
		l.callers[key] = a
	}
	if l.Connections > 0 && a.connections >= l.Connections {
		return nil, refusal.New(http.StatusTooManyRequests, "limit", "you have reached the limit of %d open connections", l.Connections).
			WithHint("close some, or ask the operator to raise --max-connections")
	}
	a.connections++
	return a, nil
}

// admit is connect, and then Admit.
func (l *Limits) admit(caller Caller) (_ *allowance, leave func(), _ error) {
	a, err := l.connect(caller)
	if err != nil || l == nil || l.Admit == nil {
		return a, a.disconnect, err
	}
	release, err := l.Admit(caller)
	if err != nil {
		a.disconnect()
		return nil, func() {}, refusal.New(http.StatusTooManyRequests, "limit", "%v", err).WithHint("close some connections")
	}
	return a, func() { release(); a.disconnect() }, nil
}

func (a *allowance) disconnect() {
	if a != nil {
		a.limits.mu.Lock()
		defer a.limits.mu.Unlock()
		a.connections--
	}
}

func (a *allowance) request() error {
	if a == nil || a.limits.Rate == 0 || a.requests.Allow() {
		return nil
	}
	return refusal.New(http.StatusTooManyRequests, "limit", "you are over the limit of %d requests a second", a.limits.Rate).
		WithHint("slow down, or ask the operator to raise --rate")
}
