// Package proxy filters the Docker Engine API.
//
// Each request is matched against the route table, decoded once, judged by Rego, recorded, and
// rebuilt from what was judged. What the table and the body types do not describe is refused.
// The contents of uploads and of upgraded connections are not judged, except for builds.
package proxy

import (
	"context"
	"log/slog"
	"net"
	"time"

	"bulkhead/policy"
)

// Config is what a Server needs. Dial, Policy, Identify and Audit are required: without one, it refuses.
type Config struct {
	// Dial connects to the daemon when a request needs it. The text of its error goes into a 502.
	Dial func(context.Context) (net.Conn, error)
	// Policy is asked for each request, so that it can be swapped.
	Policy func() *policy.Policy
	// Identify is asked once for each connection. The text of its error goes into a 403.
	Identify func(net.Conn) (Caller, error)
	// Audit gets each change, waiver and refusal. A call that cannot be recorded is refused.
	Audit Recorder
	Repo  Repo

	// ResolveBind gets every clean, absolute bind source. Its result is judged and forwarded, and
	// the text of its error goes into a 403.
	ResolveBind func(source string) (string, error)
	// ReplaceSecrets may rewrite, in place, the variables and the command lines of a create or an exec.
	// Its result is judged and forwarded, and the text of its error goes into a 500.
	ReplaceSecrets func(env []string, commands ...[]string) error
	// AfterStart runs between the daemon's success for a start or restart and the client's reply.
	// It gets the full id. The text of its error goes into a 500.
	AfterStart func(ctx context.Context, containerID string) error
	// BeforeChange runs after a change has been allowed, and before it is sent to the daemon. The text of its error
	// goes into a 500, and the change is not made.
	BeforeChange func(context.Context, Change) error
	// Approve gets a refusal that has only asks, with the JSON that tells this call from any other. It returns
	// the decision under the grants that people have made. Nil refuses every ask.
	Approve func(refused Record, detail []byte) policy.Decision
	// AuditOnly records what the policy refuses, but lets it through. The proxy's own checks and tenancy still apply.
	AuditOnly bool
	// At, if set, is the time that policies see.
	At time.Time
	// Watch, if set, is told of each connection. Until stop is called, cut ends it. The text of its error goes into a 403.
	Watch func(caller Caller, cut func()) (stop func(), _ error)
	// Observe may be nil.
	Observe Observer
	// Tenancy is for a daemon that callers share. Nil shows every caller the whole daemon.
	Tenancy *Tenancy
	// Limits may be shared between servers. Nil is no limit.
	Limits *Limits
	// Log gets faults of the proxy itself. Nil is slog's default.
	Log *slog.Logger
}

// Change is a call that alters something.
type Change struct {
	Operation string
	Target    string // as the client named it
	// RemovesVolumes holds for removing or pruning volumes, and for removing a container with its own.
	RemovesVolumes bool
	// Command is what an exec or a new container will run, and may contain a password. Image is a new container's
	// image.
	Command []string
	Image   string
	// OnReply takes a function to run between the daemon's reply, if one comes, and the client's.
	OnReply func(func(succeeded bool))
}

// Caller is who is on a connection.
type Caller struct {
	UID    uint32 `json:"uid"`
	GID    uint32 `json:"gid"`
	PID    int32  `json:"pid"`
	Agent  bool   `json:"agent"`
	Tenant string `json:"tenant"`
	Via    string `json:"via"` // socket, sandbox, container, tls or tcp
	// AgentBy tells the audit log how an agent was recognized.
	AgentBy string `json:"-"`
	// CommonName is that of a client certificate.
	CommonName string `json:"-"`
}

// Repo is the repo whose daemon is behind the proxy, if any.
type Repo struct {
	Name   string  `json:"name"`
	Kind   string  `json:"kind"`
	Grants []Grant `json:"grants"`
}

// Grant is a host path that may be bound, with everything beneath it.
type Grant struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
}

// Recorder is the audit log. It is called from many goroutines.
type Recorder interface{ Record(Record) error }

// Record is a verdict, written before the request is sent to the daemon. It contains no environment value and no login.
type Record struct {
	Caller    Caller
	Repo      Repo
	Operation string // "" if the request matched no route
	Target    string // as the client named it
	Decision  policy.Decision
}
