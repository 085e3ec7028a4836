package running

import (
	"log/slog"
	"path/filepath"

	"bulkhead/egress"
	"bulkhead/isolate/network"
)

// EgressLogFile returns where the repo's gateway saves its log.
func (s *Supervisor) EgressLogFile() string {
	return filepath.Join(s.host.EgressDir, s.record.GUID+".json")
}

// EgressLimits returns the default and the ceiling that hold for the repo and its forks.
func (s *Supervisor) EgressLimits() egress.Limits {
	return s.record.Get().Egress.Limits.Or(s.host.Egress.Limits)
}

// Gateway returns the gateway of a running fork, or nil.
func (s *Supervisor) Gateway() *egress.Gateway {
	if c := s.Running(); c != nil {
		return c.gateway.Load()
	}
	return nil
}

// ReviewEgress cuts the connections that the repo's rules and secrets no longer allow.
func (s *Supervisor) ReviewEgress() {
	if gateway := s.Gateway(); gateway != nil {
		gateway.Review()
	}
}

// authorityPEM is the CA that the cell is to trust. Without it the cell only rejects the gateway's certificates.
func (s *Supervisor) authorityPEM() string {
	authority, err := s.host.Egress.Authority(s.record.GUID)
	if err != nil {
		slog.Error("make the CA", "repo", s.record.Name, "error", err)
		return ""
	}
	return authority.PEM()
}

// serveGateway listens from the cell's start, so that the log has what a copy of production
// tries at once. It lets nothing out until the cell is open. After an error the cell has no way out.
func (c *Cell) serveGateway() error {
	s, record := c.repo, c.repo.record.Get()
	authority, err := s.host.Egress.Authority(record.GUID)
	if err != nil {
		return err
	}
	sockets := egress.Sockets{Block: network.GatewayBlock, Destination: network.OriginalDestination}
	if sockets.Strays, err = network.WatchStrays(c.process.Network()); err != nil {
		return err
	}
	if sockets.Connections, sockets.DNSStream, sockets.DNS, err = network.ListenAsGateway(c.process.Network()); err != nil {
		sockets.Strays.Close()
		return err
	}
	gateway, err := s.host.Egress.Serve(egress.Fork{
		Repo: egress.Repo{Name: record.Name, Kind: string(record.Kind), Parent: record.Parent},
		Open: func() bool { return (c.IsOpen() || s.Fetching.Load() != nil) && !s.IsFrozen() }, Authority: authority, LogFile: s.EgressLogFile(), Descriptors: s.Descriptors("egress"),
		Access: func() (egress.Access, egress.Limits) {
			if fetching := s.Fetching.Load(); fetching != nil {
				return *fetching, s.host.Egress.Limits // A mirror's own limits are for its forks.
			}
			return s.record.Get().Egress.Access, s.EgressLimits()
		},
		Credentials: c.scopedCredentials,
	}, sockets)
	c.gateway.Store(gateway)
	return err
}
