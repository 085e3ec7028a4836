package forkctl

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"bulkhead/egress"
	"bulkhead/isolate/network"
)

// egressDir, under Config.Root, holds the gateways' logs.
const egressDir = "egress"

func (r *Repo) egressLogFile() string {
	return filepath.Join(r.m.config.Root, egressDir, r.guid+".json")
}

func (r *Repo) removeEgressLog() error {
	if err := os.Remove(r.egressLogFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// authorityPEM is what the cell is to trust. Without it the cell only fails to believe the gateway.
func (r *Repo) authorityPEM() string {
	authority, err := r.m.config.Egress.Authority(r.guid)
	if err != nil {
		slog.Error("make the CA", "repo", r.name, "error", err)
		return ""
	}
	return authority.PEM()
}

func (r *Repo) routeToGateway(namespace *os.File) error {
	r.m.egress.Lock()
	defer r.m.egress.Unlock()
	return network.RouteToGateway(namespace, r.m.config.Egress.Sets.Addresses(r.Record().Egress.Access))
}

func (r *Repo) reroute(before, after egress.Access) error {
	sets := r.m.config.Egress.Sets
	if l := r.running(); l != nil && !slices.Equal(sets.Addresses(before), sets.Addresses(after)) {
		return network.RouteToGateway(l.cell.Network(), sets.Addresses(after))
	}
	return nil
}

// openGateway listens from the cell's start, so that what a copy of production
// tries at once is in the log. It lets nothing out until l is open. A cell that
// has made this impossible has no way out.
func (l *live) openGateway() {
	if err := l.serveGateway(); err != nil {
		slog.Error("the repo has no egress until it is restarted", "repo", l.repo.name, "error", err)
	}
}

func (l *live) serveGateway() error {
	r, record := l.repo, l.repo.Record()
	authority, err := r.m.config.Egress.Authority(r.guid)
	if err != nil {
		return err
	}
	sockets := egress.Sockets{Block: network.GatewayBlock, Destination: network.OriginalDestination}
	if sockets.Strays, err = network.WatchStrays(l.cell.Network()); err != nil {
		return err
	}
	if sockets.Connections, sockets.DNSStream, sockets.DNS, err = network.ListenAsGateway(l.cell.Network()); err != nil {
		sockets.Strays.Close()
		return err
	}
	gateway, err := r.m.config.Egress.Serve(egress.Fork{
		Repo: egress.Repo{Name: r.name, Kind: string(record.Kind), Parent: record.Parent},
		Open: l.isOpen, Authority: authority, LogFile: r.egressLogFile(), Descriptors: r.Descriptors("egress"),
		Access:      func() (egress.Access, egress.Limits) { return r.Record().Egress.Access, r.EgressLimits() },
		Credentials: l.scopedCredentials,
	}, sockets)
	l.gateway.Store(gateway)
	return err
}

// closeGateway saves the log, and leaves the cell with no way out.
func (r *Repo) closeGateway() {
	r.mu.Lock()
	l := r.live
	r.mu.Unlock()
	if l == nil {
		return
	}
	if gateway := l.gateway.Swap(nil); gateway != nil {
		gateway.Close()
	}
}

func (r *Repo) reviewEgress() {
	if l := r.running(); l != nil {
		if gateway := l.gateway.Load(); gateway != nil {
			gateway.Review()
		}
	}
}
