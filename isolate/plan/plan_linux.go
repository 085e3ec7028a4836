// Package plan is what the daemon tells bulkhead-cell. The daemon sends one
// message on ControlFD, and the program answers with one Reply once it has
// confined itself, or has failed to.
package plan

import "bulkhead/isolate/cgroup"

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
}

// Runtime is the content of RuntimeFile.
type Runtime struct {
	// Withheld are host paths that an ancestor was granted and this repo was not.
	Withheld []string
	// SetIDPaths are the writable grants in which the host would honor a setuid bit.
	SetIDPaths []string
}

// Reply ends the handshake.
type Reply struct {
	Error string
}
