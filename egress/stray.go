package egress

import (
	"io"
	"net/netip"
)

// Strays reports the packets that did not even get to the gateway: those for an
// address that no rule names, and those that are not TCP.
type Strays interface {
	io.Closer
	Next() (to netip.AddrPort, isTCP bool, err error)
}

func (g *Gateway) countStrays() {
	for g.queries.Wait(g.ctx) == nil {
		to, isTCP, err := g.sockets.Strays.Next()
		if err != nil {
			return
		}
		decision := refusal("not-tcp", "only TCP leaves a fork")
		if isTCP {
			decision = refusal("not-allowed", "no egress rule allows it")
		}
		g.count(Rule{g.names.hostAt(to.Addr()), int(to.Port())}, decision)
	}
}
