package standalone

import (
	"errors"
	"fmt"
	"sync"

	"bulkhead/proxy/relay"
)

// keepFirewall installs the rules, and maintains them until the runner ends. If the daemon is not up yet, the rules are
// installed when it is, and no tenant can use a network before that. wait blocks until a running helper container has
// been removed.
func (r *runner) keepFirewall() (wait func(), _ error) {
	err := r.firewall.Install()
	if _, isDown := errors.AsType[*relay.GatewayError](err); err != nil && !isDown {
		return nil, fmt.Errorf("%w; to accept that they reach its services and link-local addresses, add --allow-host-access", err)
	}
	var keeping sync.WaitGroup
	keeping.Go(func() { r.firewall.Keep(r.ctx, r.Log) })
	return keeping.Wait, nil
}
