package daemon

import "sync"

// Any user of the host can connect, so what each may hold open is bounded.
const (
	maxCallsPerUser       = 256
	maxDockerConnsPerUser = 2048
)

// callCounts counts the open control calls of each user but root.
type callCounts struct {
	mu   sync.Mutex
	open map[uint32]int
}

func (c *callCounts) enter(uid uint32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if uid != 0 && c.open[uid] >= maxCallsPerUser {
		return false
	}
	if c.open == nil {
		c.open = map[uint32]int{}
	}
	c.open[uid]++
	return true
}

func (c *callCounts) leave(uid uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[uid]--; c.open[uid] == 0 {
		delete(c.open, uid)
	}
}
