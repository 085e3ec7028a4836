package proxy

import (
	"cmp"
	"net/http"
	"strconv"
	"sync"

	"golang.org/x/time/rate"

	"bulkhead/proxy/refusal"
)

// Limits bounds what each caller may use. A caller is a tenant, or without one a uid. Zero is no limit.
type Limits struct {
	Connections int
	// Rate is in requests a second. A caller who has been idle may use five seconds' worth at once.
	Rate int

	mu      sync.Mutex
	callers map[string]*allowance
}

// allowance is one caller's share. A nil one has no limit.
type allowance struct {
	limits      *Limits
	connections int
	requests    *rate.Limiter
}

func (l *Limits) connect(caller Caller) (*allowance, error) {
	if l == nil {
		return nil, nil
	}
	key := cmp.Or(caller.Tenant, "#"+strconv.FormatUint(uint64(caller.UID), 10))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil {
		l.callers = map[string]*allowance{}
	}
	a := l.callers[key]
	if a == nil {
		a = &allowance{limits: l, requests: rate.NewLimiter(rate.Limit(l.Rate), 5*l.Rate)}
		l.callers[key] = a
	}
	if l.Connections > 0 && a.connections >= l.Connections {
		return nil, refusal.New(http.StatusTooManyRequests, "limit", "you have reached the limit of %d open connections", l.Connections).
			WithHint("close some, or ask the operator to raise --max-connections")
	}
	a.connections++
	return a, nil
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
