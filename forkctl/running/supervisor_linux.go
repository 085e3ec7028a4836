// Package running is a repo's cell while it runs: its start and stop, its ports, its gateway, the
// delivery of its secrets, and the sandboxes in which shells and hooks run.
package running

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/freeze"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/internal/share"
	"bulkhead/isolate"
	"bulkhead/isolate/dockerconf"
	"bulkhead/isolate/network"
	"bulkhead/proxy"
)

// Host is what the cells of a host share.
type Host struct {
	// CellProgram is the path of bulkhead-cell.
	CellProgram string
	// CellsDir has a folder for each cell, and EgressDir the gateways' logs.
	CellsDir, EgressDir string
	// Subnet is the /16 from which grands' links take their addresses.
	Subnet     netip.Prefix
	Docker     dockerconf.Settings
	ForkLimits isolate.Limits
	Egress     *egress.Host
	Freeze     *freeze.State
	// EgressLock orders the changes to what repos may reach.
	EgressLock sync.Mutex
}

// ShortID is the part of a GUID that names a repo's cell and socket.
func ShortID(guid string) string { return strings.ReplaceAll(guid, "-", "")[:12] }

// CellDir returns the folder of a repo's cell.
func (h *Host) CellDir(guid string) string { return filepath.Join(h.CellsDir, ShortID(guid)) }

// Owner is what a Supervisor needs from the repo that it runs.
type Owner struct {
	// ServeDocker puts the Docker proxy behind a listener, until the result is closed.
	ServeDocker func(net.Listener, *proxy.Caller, Dialer) io.Closer
	// AdmitToPort says whether a client on the host's loopback may use a fork's port.
	AdmitToPort func(protocol string, client, host netip.AddrPort) bool
	// CellDied is called when a cell ends by itself.
	CellDied func()
}

// Dialer makes one connection into a repo.
type Dialer func(context.Context) (net.Conn, error)

// Supervisor starts and stops one repo's cell. Its caller makes one such call at a time.
type Supervisor struct {
	// Fetching is what a mirror may reach while compose pulls and builds its images, although its cell is closed.
	Fetching atomic.Pointer[egress.Access]

	host   *Host
	record *catalog.Handle
	image  *image.Image
	owner  Owner
	cell   atomic.Pointer[Cell]
	// freezing is held to suspend the cell, and for reading to start a sandbox.
	freezing sync.RWMutex
}

// Supervise returns the Supervisor of a repo.
func (h *Host) Supervise(record *catalog.Handle, of *image.Image, owner Owner) *Supervisor {
	return &Supervisor{host: h, record: record, image: of, owner: owner}
}

// Running returns the repo's cell, or nil.
func (s *Supervisor) Running() *Cell {
	if c := s.cell.Load(); c != nil && !c.HasEnded() {
		return c
	}
	return nil
}

// IfOpen returns the repo's cell if callers are let in, or nil.
func (s *Supervisor) IfOpen() *Cell {
	if c := s.Running(); c != nil && c.IsOpen() {
		return c
	}
	return nil
}

// Observe returns the cell's state, and the cell if there is one.
func (s *Supervisor) Observe() (lifecycle.CellState, *Cell) {
	switch c := s.cell.Load(); {
	case c == nil:
		return lifecycle.Stopped, nil
	case c.HasEnded() || c.process.IsStopping():
		return lifecycle.Ending, c
	case c.IsOpen():
		return lifecycle.Open, c
	default:
		return lifecycle.Closed, c
	}
}

// Descriptors returns the repo's share of the daemon's file descriptors for one use, such as its ports.
func (s *Supervisor) Descriptors(use string) share.Share {
	class := share.Descriptors().Forks
	if s.record.IsGrand() {
		class = share.Descriptors().Grands
	}
	return class.For(s.record.GUID).For(use)
}

func (s *Supervisor) spec() isolate.CellSpec {
	record := s.record.Get()
	hostname := strings.NewReplacer(":", "-", "_", "-", ".", "-").Replace(record.Name)
	spec := isolate.CellSpec{
		ID: record.GUID, Slot: record.NetworkID, Hostname: hostname[:min(len(hostname), 63)],
		Program: s.host.CellProgram, StateDir: s.host.CellDir(record.GUID),
		DataDir: s.image.Path(image.DataDir), WorkingDir: s.image.Path(image.WorkingDir),
		HomeDir: s.image.Path(image.HomeDir), LogFile: s.image.Path(image.DockerdLog),
		Grants: record.Grants, Withheld: record.Withheld,
	}
	if link, isGrand := s.link(); isGrand {
		spec.ResolvConf, spec.Docker, spec.HostAddress = network.HostResolver(), s.host.Docker, link.Host()
	} else {
		spec.ResolvConf, spec.Docker = network.GatewayResolver(), s.host.Docker.Offline()
		spec.Limits, spec.Authority = &s.host.ForkLimits, s.authorityPEM()
	}
	return spec
}

// link returns a grand's link to the host. Other repos have none.
func (s *Supervisor) link() (network.Link, bool) {
	return network.Link{Subnet: s.host.Subnet, Slot: s.record.Get().NetworkID}, s.record.Get().Kind.IsProduction()
}

func (s *Supervisor) connectNetwork(namespace *os.File) error {
	if err := network.Prepare(namespace, s.record.Get().LineageID); err != nil {
		return err
	}
	if link, has := s.link(); has {
		return link.Connect(namespace)
	}
	s.host.EgressLock.Lock()
	defer s.host.EgressLock.Unlock()
	return network.RouteToGateway(namespace, s.host.Egress.Sets.Addresses(s.record.Get().Egress.Access))
}
