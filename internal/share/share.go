// Package share divides a resource among users that do not trust each other.
//
// A user may hold half of what the others have left. Nothing is reserved for idle users, and a user who takes its
// maximum leaves the same amount for the rest. A user's share can be divided again in the same way.
package share

import (
	"slices"
	"sync"
)

// Share is a resource, or one user's part of it. The zero Share has no limit.
type Share struct {
	pool *pool
	// path has the keys in pool.used of each level, from the whole resource down.
	path []string
}

type pool struct {
	capacity int
	mu       sync.Mutex
	used     map[string]int
}

// New returns the whole of a resource.
func New(capacity int) Share {
	return Share{&pool{capacity: capacity, used: map[string]int{}}, []string{""}}
}

// For returns the part of s that the named user gets.
func (s Share) For(user string) Share {
	if s.pool == nil {
		return s
	}
	return Share{s.pool, append(slices.Clip(s.path), s.path[len(s.path)-1]+"\x00"+user)}
}

// Take takes n if the share has room, and never waits. release may be called more than once.
func (s Share) Take(n int) (release func(), ok bool) {
	p := s.pool
	if p == nil {
		return func() {}, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	limit := p.capacity
	for i, key := range s.path[1:] {
		others := p.used[s.path[i]] - p.used[key]
		limit = (limit - others) / 2
	}
	if p.used[s.path[len(s.path)-1]]+n > limit {
		return nil, false
	}
	s.add(n)
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.add(-n)
	}), true
}

func (s Share) add(n int) {
	for _, key := range s.path {
		if s.pool.used[key] += n; s.pool.used[key] == 0 {
			delete(s.pool.used, key)
		}
	}
}
