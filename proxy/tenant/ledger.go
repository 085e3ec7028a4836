package tenant

import (
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/route"
)

// Ledger is what the requests of all tenants share. Every listener for one daemon needs the same one.
type Ledger struct {
	mu     sync.Mutex
	claims map[name]claim
	pulls  []*privatePull
	fences []*fence
	// seen remembers each object's owner, for the event that reports its deletion.
	seen *lru.Cache[sighting, struct{}]

	makingNetwork sync.Mutex
	resumed       atomic.Bool // ResumePulls has succeeded.
	lastPort      atomic.Uint32
}

type name struct {
	kind route.Resource
	name string
}

type claim struct {
	holder   string
	requests int
}

type sighting struct {
	tenant string
	name
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	seen, _ := lru.New[sighting, struct{}](1 << 14) // Only a size below 1 fails.
	return &Ledger{claims: map[name]claim{}, seen: seen}
}

func (l *Ledger) remember(tenant string, object lookup.Object) {
	if object.Kind != route.Container { // Their events carry their labels.
		l.seen.Add(sighting{tenant, name{object.Kind, object.ID}}, struct{}{})
	}
}

func (l *Ledger) recalls(tenant string, kind route.Resource, id string) bool {
	return l.seen.Contains(sighting{tenant, name{kind, id}})
}

// claim never waits, since a build holds its tags for as long as it runs.
func (s *Scope) claim(kind route.Resource, text, holder string) error {
	key := name{kind, text}
	s.Ledger.mu.Lock()
	defer s.Ledger.mu.Unlock()
	current := s.Ledger.claims[key]
	if current.requests > 0 && current.holder != holder {
		return taken(kind, text)
	}
	s.Ledger.claims[key] = claim{holder, current.requests + 1}
	s.claimed = append(s.claimed, key)
	return nil
}

// Release gives up what the request held.
func (s *Scope) Release() {
	_ = s.pulls.markPulled(false) // What fails stays private through the ledger.
	s.copies.end()
	s.Ledger.mu.Lock()
	defer s.Ledger.mu.Unlock()
	for _, key := range s.claimed {
		if current := s.Ledger.claims[key]; current.requests > 1 {
			s.Ledger.claims[key] = claim{current.holder, current.requests - 1}
		} else {
			delete(s.Ledger.claims, key)
		}
	}
	s.claimed = nil
}

// aside returns a scope with its own connection and claims, for use while the request's reply is awaited.
func (s *Scope) aside() (_ *Scope, done func()) {
	other := &Scope{Tenant: s.Tenant, Ledger: s.Ledger, Request: s.Request, Settings: s.Settings}
	other.Daemon = lookup.Daemon{Upstream: s.Daemon.Upstream.Another(), Version: s.Daemon.Version}
	return other, func() {
		other.Release()
		other.Daemon.Upstream.Close()
	}
}
