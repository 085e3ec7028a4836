//go:build !linux

package caller

import "net"

// OfSelf looks for an agent in this process's environment.
func (s Signs) OfSelf() Claim { return s.InEnvironment() }

// OfPeer finds nothing: another process's environment cannot be read here.
func (s Signs) OfPeer(net.Conn) Claim { return Claim{} }
