//go:build !linux

package relay

import "net"

// awaitRead needs Linux's count of unread bytes.
func awaitRead(net.Conn) {}
