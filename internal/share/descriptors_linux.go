package share

import (
	"sync"

	"golang.org/x/sys/unix"
)

// What things cost in descriptors.
const (
	// Connection is its two ends, and a pipe for when it moves much.
	Connection = 4
	Sandbox    = 16
)

// Budget divides the process's file descriptors. An eighth is in no share, and stays for the daemon's own work and for root.
type Budget struct {
	Forks, Grands Share
	// Users is for the control connections of users other than root.
	Users Share
}

// Descriptors returns the process's one Budget.
var Descriptors = sync.OnceValue(func() Budget {
	// Each connection takes memory too, so a higher limit is not used up.
	const most = 1 << 18
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It cannot fail.
	eighth := int(min(limit.Cur, most)) / 8
	return Budget{Forks: New(3 * eighth), Grands: New(3 * eighth), Users: New(eighth)}
})
