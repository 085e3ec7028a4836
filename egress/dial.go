package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"bulkhead/policy"
)

const (
	dialLimit = 5 * time.Second
	// maxAddresses bounds those of one name that are judged and tried.
	maxAddresses = 8
	lookupLife   = 5 * time.Second
)

// blockedError is a refusal where an error has to be returned.
type blockedError struct{ policy.Decision }

func (e *blockedError) Error() string { return e.Violations[0].Message }

// lookups caches DNS answers, so that a burst of connections to one name needs only one lookup.
type lookups struct {
	mu      sync.Mutex
	answers map[string][]netip.Addr
	expires time.Time
}

func (g *Gateway) resolve(ctx context.Context, to Rule) ([]netip.Addr, error) {
	if address, ok := to.Address(); ok {
		return []netip.Addr{address}, nil
	}
	cache := &g.lookups
	cache.mu.Lock()
	if now := time.Now(); now.After(cache.expires) || len(cache.answers) > maxNames {
		cache.answers, cache.expires = map[string][]netip.Addr{}, now.Add(lookupLife)
	}
	addresses, known := cache.answers[to.Host]
	cache.mu.Unlock()
	if known {
		return addresses, nil
	}
	// The final dot keeps the host's search domains out of it.
	addresses, err := g.host.Lookup(ctx, "ip", to.Host+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, errors.New("look up the name: " + failure.Err) // The rest names the host's resolver.
	} else if err != nil {
		return nil, err
	}
	addresses = slices.Clone(addresses[:min(len(addresses), maxAddresses)])
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.answers[to.Host] = addresses
	return addresses, nil
}

// dial connects to an address of a name that the policy has allowed. It dials exactly the address that it checked, so a
// later DNS answer cannot redirect the connection.
func (c *connection) dial(ctx context.Context, to Rule) (*net.TCPConn, error) {
	addresses, err := c.resolve(ctx, to)
	if err != nil {
		return nil, err
	}
	blocked := errors.New("the name has no address")
	for _, address := range addresses {
		c.remember(to, address) // First, so that no review comes between the verdict and the dial.
		if decision := c.decide(c.ctx, c.describeAddress(to, address)); !decision.Allowed {
			c.forget(to, address)
			blocked = &blockedError{decision}
			continue
		}
		var conn net.Conn
		dialer := net.Dialer{Timeout: dialLimit}
		if conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, uint16(to.Port)).String()); err == nil {
			return conn.(*net.TCPConn), nil
		}
	}
	if err == nil {
		err = blocked
	}
	return nil, err
}

// countError logs why a dial did not succeed.
func (c *connection) countError(err error) {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		c.count(c.to, blocked.Decision)
	} else if c.ctx.Err() == nil {
		c.countFailure(c.to, err.Error())
	}
}
