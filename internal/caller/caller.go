// Package caller asks the kernel who is at the other end of a socket.
package caller

// The groups that give rights.
const (
	UserGroup  = "bulkhead"
	AdminGroup = "bulkhead-admin"
)

// Identity is a caller as it was when it connected.
type Identity struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
	PID int32  `json:"pid"`
	// Agent only ever lowers rights.
	Agent bool `json:"agent"`
	// Groups are those of UserGroup and AdminGroup that the caller is in.
	Groups []string `json:"groups"`
}
