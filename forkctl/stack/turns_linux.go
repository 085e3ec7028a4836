package stack

import (
	"context"
	"runtime"
	"time"
)

// longestTurn keeps a start that hangs from holding up the others.
const longestTurn = 2 * time.Second

// turns lets a few containers start at a time, the urgent ones first. More at once would only
// share the processors, and delay the moment at which the first health checks' intervals begin.
type turns struct {
	urgent, others chan turn
}

// A turn lasts until it is closed.
type turn chan struct{}

func newTurns(ctx context.Context) turns {
	t := turns{make(chan turn), make(chan turn)}
	for range 2 * runtime.GOMAXPROCS(0) {
		go func() {
			for ctx.Err() == nil {
				current := t.next(ctx)
				select {
				case <-current:
				case <-time.After(longestTurn):
				}
			}
		}()
	}
	return t
}

func (t turns) next(ctx context.Context) (next turn) {
	select {
	case next = <-t.urgent:
		return next
	default:
	}
	select {
	case next = <-t.urgent:
	case next = <-t.others:
	case <-ctx.Done():
	}
	return next
}

// await returns when it is the caller's turn, or ctx has ended.
func (t turns) await(ctx context.Context, isUrgent bool) turn {
	queue, mine := t.others, make(turn)
	if isUrgent {
		queue = t.urgent
	}
	select {
	case queue <- mine:
	case <-ctx.Done():
	}
	return mine
}
