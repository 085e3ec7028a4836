package standalone

import (
	"errors"
	"fmt"
	"sync"

	"bulkhead/proxy/relay"
)

// keepFirewall installs the rules, and keeps them until the runner ends. With a daemon that is not up yet,
// they follow when it is, and no tenant can use a network before. wait lets a running helper be removed.
func (r *runner) keepFirewall() (wait func(), _ error) {
	err := r.firewall.Install()
	if _, isDown := errors.AsType[*relay.GatewayError](err); err != nil && !isDown {
		return nil, fmt.Errorf("%w; to accept that they reach its services and link-local addresses, add --allow-host-access", err)
	}
	var keeping sync.WaitGroup
	keeping.Go(func() { r.firewall.Keep(r.ctx, r.Log) })
	return keeping.Wait, nil
}
