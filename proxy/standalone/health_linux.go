package standalone

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
)

const healthTimeout = 5 * time.Second

// patchedDocker is the first release without a known way to the host through `docker cp`.
var patchedDocker = []int{29, 10, 1}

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

// reportOnDaemon only warns: the daemon may start later, and a distribution may have patched an old one.
func (r *runner) reportOnDaemon() {
	var daemon struct{ Version string }
	if err := get(r.ctx, r.upstream.dial, "/version", &daemon); err != nil {
		r.Log.Warn("requests get a 502 until the daemon answers", "error", err)
		return
	}
	release := make([]int, 3)
	_, _ = fmt.Sscanf(daemon.Version, "%d.%d.%d", &release[0], &release[1], &release[2]) // An odd one counts as old.
	if slices.Compare(release, patchedDocker) < 0 && slices.ContainsFunc(r.doors, door.hasTenancy) {
		r.Log.Warn("docker cp has races in this Docker that can reach the host; upgrade it, or deny copies (docs/proxy.md)",
			"version", daemon.Version)
	}
}
