package proxy

import (
	"cmp"
	"path/filepath"
	"slices"

	"bulkhead/proxy/tenant"
)

// Tenancy confines each caller to what its Caller.Tenant owns, whatever the policy allows.
type Tenancy struct {
	// Ledger is required, and is shared by every server in front of one daemon.
	Ledger *tenant.Ledger
	// Grants are the host paths that the policy is told may be bound.
	Grants []Grant
	// Without a PublishAddress, ports are published on 127.0.0.1.
	tenant.Settings
	// A bind of one of DockerSockets becomes a bind of what OwnSocket returns: a socket on which
	// every caller is that tenant. The policy is told that it may be bound.
	DockerSockets []string
	OwnSocket     func(tenant string) (string, error)
}

// isSocket also holds for the tenant's own socket, which `docker inspect` shows as the bind's source.
func (t *Tenancy) isSocket(source, tenant string) bool {
	return slices.Contains(t.DockerSockets, source) || t.SocketDir != "" && source == filepath.Join(t.SocketDir, tenant+".sock")
}

// TenancyInput is input.tenancy.
type TenancyInput struct {
	Enabled        bool    `json:"enabled"`
	Grants         []Grant `json:"grants"`
	PublishAddress string  `json:"publish_address"`
}

func (t *Tenancy) input() TenancyInput {
	if t == nil {
		return TenancyInput{}
	}
	return TenancyInput{true, slices.Clip(t.Grants), cmp.Or(t.PublishAddress, "127.0.0.1")}
}

// enterScope does nothing on a server without tenancy.
func (x *exchange) enterScope() error {
	tenancy := x.config.Tenancy
	if tenancy == nil {
		return nil
	}
	if err := tenant.CheckName(x.caller.Tenant); err != nil {
		return err
	}
	x.scope = &tenant.Scope{
		Tenant: x.caller.Tenant, Daemon: x.daemon(), Ledger: tenancy.Ledger, Request: x.request,
		Settings: tenancy.Settings,
	}
	x.scope.PublishAddress = tenancy.input().PublishAddress
	return x.scope.ResumePulls()
}
