package policy

import (
	"context"
	"time"
)

// followInterval is how long a stream may outlast the policy that allowed it.
const followInterval = time.Second

// Follow watches a long-lived stream that p allowed. It calls holds with each policy that replaces p, until holds
// returns false or ctx ends.
func (p *Policy) Follow(ctx context.Context, current func() *Policy, holds func(*Policy) bool) {
	time.AfterFunc(followInterval, func() {
		if ctx.Err() != nil {
			return
		}
		if next := current(); next == p || holds(next) {
			next.Follow(ctx, current, holds)
		}
	})
}
