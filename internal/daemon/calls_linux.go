package daemon

import (
	"errors"
	"runtime"
	"strconv"
	"sync"
	"weak"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/internal/share"
	"bulkhead/proxy"
)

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

func (c *callCounts) enter(uid uint32) (leave func(), ok bool) {
	if uid == 0 {
		return func() {}, true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[uid] >= maxCallsPerUser {
		return nil, false
	}
	release, ok := share.Descriptors().Users.For(strconv.FormatUint(uint64(uid), 10)).Take(1)
	if !ok {
		return nil, false
	}
	if c.open == nil {
		c.open = map[uint32]int{}
	}
	c.open[uid]++
	return func() {
		release()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.open[uid]--; c.open[uid] == 0 {
			delete(c.open, uid)
		}
	}, true
}

// dockerLimits has one proxy.Limits for all of a repo's sockets, so that more sandboxes bring no more.
type dockerLimits struct {
	byRepo sync.Map // from weak.Pointer[forkctl.Repo]
}

func (d *dockerLimits) of(repo *forkctl.Repo) *proxy.Limits {
	// Each way in has a share, so that a container that leaks connections does not lock the operator out.
	shares := map[string]share.Share{}
	for _, via := range []string{running.ViaSocket, running.ViaSandbox, running.ViaContainer} {
		shares[via] = repo.Cell.Descriptors("docker via " + via)
	}
	key := weak.Make(repo)
	limits, known := d.byRepo.LoadOrStore(key, &proxy.Limits{Connections: maxDockerConnsPerUser, Admit: func(caller proxy.Caller) (func(), error) {
		if release, ok := shares[caller.Via].Take(share.Connection); ok {
			return release, nil
		}
		return nil, errors.New("this repo has used its share of the daemon's connections")
	}})
	if !known {
		runtime.AddCleanup(repo, d.byRepo.Delete, any(key))
	}
	return limits.(*proxy.Limits)
}
