package egress

import (
	"bufio"
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"bulkhead/policy"
)

// connection is one from a fork.
type connection struct {
	*Gateway
	to     Rule
	client *net.TCPConn
	// ahead buffers the client's first bytes, which have to be inspected.
	ahead *bufio.Reader
	// ctx ends with the connection.
	ctx    context.Context
	cancel context.CancelFunc

	counted sync.Once
	row     atomic.Pointer[Count]

	mu      sync.Mutex
	dialled map[dialled]bool
	// approvals were granted for the whole connection, and onTrial are the rules that were logged for it.
	approvals []policy.Approval
	onTrial   []string
	// pullOnly is set if the connection was limited to pulls when it began. Only then are its requests certain to be
	// inspected.
	pullOnly bool
	// uninspected is set if the host had no credential when the connection began, so that it may be relayed as it is.
	uninspected bool
}

type dialled struct {
	to      Rule
	address netip.Addr
}

func (g *Gateway) serveConnection(client *net.TCPConn) {
	destination, err := g.sockets.Destination(client)
	if err != nil {
		reset(client)
		return
	}
	to := Rule{g.names.hostAt(destination.Addr()), int(destination.Port())}
	c := &connection{Gateway: g, to: to, client: client, ahead: bufio.NewReaderSize(client, maxFirstLine), dialled: map[dialled]bool{}}
	c.ctx, c.cancel = context.WithCancel(g.ctx)
	defer c.cancel()
	g.open.Store(c, nil) // Before the verdict, so that no review can miss it.
	defer g.open.Delete(c)
	if err := c.serve(); err != nil {
		c.countError(err)
		reset(client)
	}
}

func (c *connection) serve() error {
	c.mu.Lock()
	in := c.describe(opResolve, c.to)
	c.pullOnly = in.PullOnly
	c.mu.Unlock()
	if decision := c.decide(c.ctx, in); !decision.Allowed {
		return &blockedError{decision}
	}
	c.mu.Lock() // In one step, or a review could miss both a new credential and this connection.
	credentials, err := c.credentials()
	endsTLS := in.PullOnly || len(credentials) > 0
	c.uninspected = !endsTLS
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if _, isAddress := c.to.Address(); isAddress && !endsTLS {
		return c.relay(nil)
	}
	if !endsTLS && !isWebPort(c.to.Port) {
		return c.serveAnyProtocol()
	}

	// Here the client speaks first, and nothing is dialled until it has named the server.
	greeting, err := c.sniff(nil)
	switch {
	case err != nil:
		return err
	case greeting.protocol == silent:
		return nil
	case greeting.protocol == other:
		return &blockedError{refusal("protocol", "only TLS and HTTP pass to this port")}
	case greeting.protocol == overTLS && !endsTLS:
		return c.relay(greeting.read)
	default:
		return c.serveHTTP(greeting, nil)
	}
}

// serveAnyProtocol dials at once, since the server may be the one to speak first.
func (c *connection) serveAnyProtocol() error {
	server, err := c.dial(c.ctx, c.to)
	if err != nil {
		return err
	}
	r := c.startRelay(server)
	defer r.close()
	greeting, err := c.sniff(r)
	switch {
	case err != nil:
		return err
	case greeting.protocol == plainHTTP || greeting.protocol == plainHTTP2:
		r.stopReplies()
		return c.serveHTTP(greeting, server)
	default:
		r.finish(c.pending(greeting.read))
		return nil
	}
}

// relay passes bytes both ways unseen, beginning with those that were read.
func (c *connection) relay(read []byte) error {
	server, err := c.dial(c.ctx, c.to)
	if err != nil {
		return err
	}
	r := c.startRelay(server)
	defer r.close()
	r.finish(c.pending(read))
	return nil
}

// allowed counts the connection, once, and returns its row.
func (c *connection) allowed() *Count {
	c.counted.Do(func() {
		c.row.Store(c.count(c.to, policy.Decision{Allowed: true, PolicyHash: c.host.Policy(c.fork.Repo).Hash()}))
	})
	return c.row.Load()
}

// pending returns all that has been taken from the client and not passed on.
func (c *connection) pending(read []byte) []byte {
	buffered, _ := c.ahead.Peek(c.ahead.Buffered()) // It is there.
	return append(read, buffered...)
}

func (c *connection) remember(to Rule, address netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialled[dialled{to, address}] = true
}

func (c *connection) forget(to Rule, address netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.dialled, dialled{to, address})
}

func (c *connection) review() {
	if decision := c.rejudge(); !decision.Allowed {
		c.cut(decision)
	}
}

func (c *connection) cut(decision policy.Decision) {
	c.count(c.to, decision)
	reset(c.client)
	c.cancel()
}

func (c *connection) rejudge() policy.Decision {
	c.mu.Lock()
	in, addresses, wasPullOnly, uninspected := c.describe(opResolve, c.to), maps.Clone(c.dialled), c.pullOnly, c.uninspected
	c.mu.Unlock()
	if in.PullOnly && !wasPullOnly {
		return refusal("pull-only", "%s can now only be pulled from", c.to.Host)
	}
	if credentials, err := c.credentials(); uninspected && err == nil && hasExclusive(credentials) {
		return refusal("other-key", "%s now takes only the key that the agent was started with", c.to.Host)
	}
	for d := range addresses {
		if decision := c.underApprovals(c.judge(c.describeAddress(d.to, d.address))); !decision.Allowed {
			return decision
		}
	}
	return c.underApprovals(c.judge(in))
}
