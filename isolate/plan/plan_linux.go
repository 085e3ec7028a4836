// Package plan is what the daemon tells bulkhead-cell. The daemon sends one
// message on ControlFD, and the program answers with one Reply once it has
// confined itself, or has failed to.
package plan

import (
	"time"

	"bulkhead/isolate/cgroup"
	"bulkhead/isolate/session"
)

// The program's roles, chosen by the name that it is started under.
const (
	RoleInit    = "bulkhead-init"
	RoleDockerd = "bulkhead-dockerd"
	RoleSandbox = "bulkhead-sandbox"
	RoleRuntime = "bulkhead-runtime"
)

// Descriptors that the program inherits.
const (
	ControlFD = 3 + iota
	// DockerListenerFD is dockerd's raw socket, which has no path in the cell.
	DockerListenerFD
	// ProxyListenerFD is the socket that containers may bind. Init keeps it
	// open, so that their binds still work after the daemon restarts.
	ProxyListenerFD
)

// Descriptors that the first process of a session inherits. It keeps the sandbox's two
// sockets open for the next daemon, and has the outer ends of the command's streams.
const (
	SessionListenerFD = ControlFD + 1 + iota
	SessionDockerFD
	SessionControlFD
	SessionStdinFD
	SessionStdoutFD
	SessionStderrFD
)

// SessionLinger is how long a session whose command has ended waits for someone to read its output.
const SessionLinger = 24 * time.Hour

// Paths inside cells and sandboxes.
const (
	Program        = "/.bulkhead/cell"
	RuntimeFile    = "/.bulkhead/runtime.json"
	DockerdEnvFile = "/.bulkhead/dockerd-env.json"
	ComposeShim    = "/.bulkhead/docker-compose"
	SecretsDir     = "/.bulkhead/private/secrets"
	DataRoot       = "/var/lib/docker"
	WorkingDir     = "/repo"
	Home           = "/home/sandbox"
)

// HoldPrefix and a container's id name a file in SecretsDir, which makes that container run HoldScript in place of its command.
const (
	HoldPrefix = "held-"
	HoldScript = "while sleep 3600; do :; done"
)

// SandboxID is the user and group of everything in a sandbox.
const SandboxID = 7111

// Cell is the message for RoleInit.
type Cell struct {
	Hostname string
	Cgroups  []cgroup.Hierarchy
}

// Sandbox is the message for RoleSandbox.
type Sandbox struct {
	Hostname string
	Argv     []string
	Env      []string
	Links    map[string]string
	Terminal bool
	// RecorderFD is the socket for execlog.Attach, or 0.
	RecorderFD int
	// Session is nil for a sandbox that ends with the daemon.
	Session *Session
}

// Session is the part of Sandbox for its holder.
type Session struct {
	Terminal *session.Size
	Detached bool
}

// Runtime is the content of RuntimeFile.
type Runtime struct {
	// IsFork is set for any cell that is not production.
	IsFork bool
	// Withheld are host paths that an ancestor was granted and this repo was not, but for what is Granted within them.
	Withheld, Granted []string
	// SetIDPaths are the writable grants in which the host would honor a setuid bit.
	SetIDPaths []string
}

// Reply ends the handshake.
type Reply struct {
	Error string
}
