package buildkit

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	maxIdleCompilers = 4
	compilerIdleTime = 10 * time.Minute
)

// compilers keeps compilers between jobs, since starting one takes longer than a usual job. Each serves one caller only.
type compilers struct {
	mu   sync.Mutex
	idle []*idleCompiler // the oldest first
}

type idleCompiler struct {
	*compiler
	key    string
	expiry *time.Timer
}

// take returns nil if the caller has no idle compiler.
func (p *compilers) take(key string) *compiler {
	return p.remove(func(c *idleCompiler) bool { return c.key == key })
}

func (p *compilers) remove(matches func(*idleCompiler) bool) *compiler {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.idle, matches)
	if i < 0 {
		return nil
	}
	found := p.idle[i]
	found.expiry.Stop()
	p.idle = slices.Delete(p.idle, i, i+1)
	return found.compiler
}

// keep takes a compiler that has done its job, or ends it if it is not ready for another.
func (p *compilers) keep(key string, c *compiler) {
	if !c.isReady() {
		_ = c.end() // Its job succeeded.
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := &idleCompiler{compiler: c, key: key}
	kept.expiry = time.AfterFunc(compilerIdleTime, func() {
		if p.remove(func(other *idleCompiler) bool { return other == kept }) != nil {
			_ = c.end()
		}
	})
	if p.idle = append(p.idle, kept); len(p.idle) > maxIdleCompilers {
		p.idle[len(p.idle)-maxIdleCompilers-1].expiry.Reset(0)
	}
}

// start gives the job to the caller's idle compiler, or to a new one.
func (p *compilers) start(key string, j job) (c *compiler, calls net.Conn, err error) {
	if c = p.take(key); c != nil {
		if calls, err = c.give(j); err == nil {
			return c, calls, nil
		}
		_ = c.end() // Something has killed it.
	}
	if c, err = startCompiler(); err == nil {
		if calls, err = c.give(j); err != nil {
			_ = c.end()
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("start the Dockerfile's compiler: %w", err)
	}
	return c, calls, nil
}
