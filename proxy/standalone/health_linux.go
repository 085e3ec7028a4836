package standalone

import (
	"context"
	"net"
	"time"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
)

const healthTimeout = 5 * time.Second

// Health pings the daemon through the proxy that listens, without TLS, on an address.
func Health(ctx context.Context, listen string) error {
	a, err := parseAddress(listen)
	if err != nil {
		return err
	}
	return get(ctx, a.dial, "/_ping", nil)
}

func (a address) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, a.network, a.where)
}

func get(ctx context.Context, dial relay.Dialer, path string, out any) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	return lookup.Daemon{Upstream: relay.NewUpstream(ctx, dial)}.Get(path, nil, out)
}

// reportOnDaemon only warns: the daemon may start later.
func (r *runner) reportOnDaemon() {
	if err := get(r.ctx, r.upstream.dial, "/_ping", nil); err != nil {
		r.Log.Warn("requests get a 502 until the daemon answers", "error", err)
	}
}
