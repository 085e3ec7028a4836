//go:build !linux

package relay

import "net"

// awaitRead needs Linux's count of unread bytes.
func awaitRead(net.Conn) {}

// splice is Linux's.
func splice(_, _ net.Conn) (spliced, written bool) { return false, false }
