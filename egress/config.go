package egress

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"

	"bulkhead/internal/share"
	"bulkhead/policy"
)

// Host is what the gateways of one host share.
type Host struct {
	Policy func(Repo) *policy.Policy
	Sets   Sets
	// Limits apply where a repo has none of its own.
	Limits Limits
	// Repos holds the addresses of grands, and Owns reports those of the host.
	Repos netip.Prefix
	Owns  func(netip.Addr) bool
	// Lookup resolves a name outside.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// Roots are the CAs for verifying servers; nil means the system's.
	Roots *x509.CertPool
	// Secret is what the forks' CAs are derived from.
	Secret []byte
	// LoginFile is a config.json of Docker's with the operator's registry logins.
	LoginFile string
	// Audit is told of the first of each row of a log, and of what an approval or a trial lets pass.
	Audit func(repo Repo, destination Rule, decision policy.Decision) error
	// Approve is proxy.Config's Approve for a connection or a request.
	Approve func(repo Repo, destination Rule, decision policy.Decision, detail []byte) policy.Decision
}

// Repo is a fork as policy sees it.
type Repo struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Parent string `json:"parent"`
}

// Fork is the fork that a gateway serves. Its functions are called for each decision.
type Fork struct {
	Repo
	// Open is false until the fork's hooks have succeeded, and while it is frozen.
	Open        func() bool
	Access      func() (Access, Limits)
	Credentials func() ([]Credential, error)
	Authority   *Authority
	LogFile     string
	Descriptors share.Share
}

// Sockets are the gateway's, in the fork's namespace.
type Sockets struct {
	Connections, DNSStream *net.TCPListener
	DNS                    net.PacketConn
	Strays                 Strays
	// Block is the /16 whose addresses lead to Connections, and Destination
	// tells which address a connection was meant for.
	Block       netip.Prefix
	Destination func(*net.TCPConn) (netip.AddrPort, error)
}
