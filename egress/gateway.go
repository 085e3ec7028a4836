// Package egress is the gateway through which a fork reaches what it was allowed.
//
// A fork has no network link. The gateway listens inside the fork's network namespace, and gives each allowed name an
// address that exists only there. For a connection to such an address it asks the policy, resolves the name, checks the
// real address and dials it from the host. It terminates TLS only for registries, package mirrors and hosts with a
// scoped credential. It cannot see inside other TLS, so a server that hosts several sites can be asked for any of them.
//
// All input from the fork is untrusted, and every resource that a fork can make the gateway hold is bounded.
package egress

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"bulkhead/internal/share"
)

const (
	maxConnections = 512
	saveInterval   = 2 * time.Second
)

// Gateway serves one fork.
type Gateway struct {
	host    *Host
	fork    Fork
	sockets Sockets
	names   *names
	log     *log
	lookups lookups

	queries *rate.Limiter
	// Each of these is a semaphore that limits how many may be in progress.
	connections, requests, bodies, splices slots

	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
	// open holds each *connection.
	open sync.Map
}

// Serve takes over sockets, and serves them until Close. After an error they are closed.
func (h *Host) Serve(fork Fork, sockets Sockets) (*Gateway, error) {
	g := &Gateway{
		host: h, fork: fork, sockets: sockets, names: newNames(sockets.Block),
		queries:     rate.NewLimiter(queriesPerSecond, queriesPerSecond),
		connections: make(slots, maxConnections), requests: make(slots, maxRequests),
		bodies: make(slots, maxBodies), splices: make(slots, maxSplices),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	var err error
	if g.log, err = openLog(fork.LogFile); err != nil {
		g.Close()
		return nil, err
	}
	// Clients still have the addresses that the last gateway gave them.
	for _, count := range g.log.counts() {
		if count.Verdict != Blocked && isName(count.Host) {
			g.names.addressOf(count.Host)
		}
	}
	g.serving.Go(func() { g.serveDNS(sockets.DNS) })
	g.serving.Go(func() { g.accept(sockets.DNSStream, g.serveDNSStream) })
	g.serving.Go(func() { g.accept(sockets.Connections, g.serveConnection) })
	g.serving.Go(g.countStrays)
	g.serving.Go(g.keepUp)
	return g, nil
}

// Close cuts every connection and saves the log.
func (g *Gateway) Close() {
	g.cancel()
	g.sockets.Connections.Close()
	g.sockets.DNSStream.Close()
	g.sockets.DNS.Close()
	g.sockets.Strays.Close()
	g.serving.Wait()
	g.save()
}

// Counts returns the fork's log.
func (g *Gateway) Counts() []Count { return g.log.counts() }

// Review cuts the connections that are no longer allowed.
func (g *Gateway) Review() {
	for key := range g.open.Range {
		key.(*connection).review()
	}
}

func (g *Gateway) keepUp() {
	ticks := time.NewTicker(saveInterval)
	defer ticks.Stop()
	for reviewed := g.host.Policy(g.fork.Repo); ; {
		select {
		case <-g.ctx.Done():
			return
		case <-ticks.C:
		}
		g.save()
		if current := g.host.Policy(g.fork.Repo); current != reviewed {
			reviewed = current
			g.Review()
		}
	}
}

func (g *Gateway) save() {
	if err := g.log.save(); err != nil {
		slog.Error("save the egress log", "repo", g.fork.Name, "error", err)
	}
}

func (g *Gateway) accept(listener *net.TCPListener, serve func(*net.TCPConn)) {
	for client := range share.Connections(listener.AcceptTCP) {
		leave, ok := g.admit()
		if !ok {
			g.count(Rule{Host: Others}, refusal("too-many", "a fork can have %d connections at once, or fewer while other forks have many", maxConnections))
			reset(client)
			continue
		}
		g.serving.Go(func() {
			defer leave()
			defer client.Close()
			defer context.AfterFunc(g.ctx, func() { reset(client) })()
			serve(client)
		})
	}
}

func (g *Gateway) admit() (leave func(), ok bool) {
	release, ok := g.fork.Descriptors.Take(2) // Splices have their own bound.
	if ok && !g.connections.tryTake() {
		release()
		return nil, false
	}
	return func() { g.connections.release(); release() }, ok
}

// reset closes so that the peer sees an error, not an orderly end.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // It may be closed.
	conn.Close()
}
