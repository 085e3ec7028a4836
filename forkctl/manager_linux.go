package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
	"bulkhead/isolate/dockerconf"
	"bulkhead/proxy"
	"bulkhead/secretsfs"
)

// Config says where a Manager keeps things.
type Config struct {
	// Root holds the state, and RunDir the sockets.
	Root, RunDir string
	Pool         volume.PoolConfig
	// CellProgram is the path of bulkhead-cell.
	CellProgram string
	// Subnet is the /16 from which grands' links take their addresses.
	Subnet netip.Prefix
	// Docker is what cells' daemons take from the host's settings and from config.toml.
	Docker dockerconf.Settings
	// CheckpointEvery is the schedule of grands' checkpoints; 0 is none.
	CheckpointEvery time.Duration
	Forks           ForkLimits
	// Record puts a change that the Manager makes by itself on record.
	Record func(operation, repo, target string) error
	// Egress makes the gateways of forks.
	Egress *egress.Host
	// Guard serves a door until the result is closed.
	Guard func(Door) io.Closer
	// AdmitToPort says whether a client on the host's loopback may use a fork's port.
	AdmitToPort func(repo *Repo, protocol string, client, host netip.AddrPort) bool
}

// Door is one listener through which a repo's Docker is reached.
type Door struct {
	Repo     *Repo
	Listener net.Listener
	// Caller is who comes in here. It is nil for the socket on the host, where
	// the kernel says who each one is.
	Caller *proxy.Caller
	Dial   func(context.Context) (net.Conn, error)
}

// Manager owns every repo of one state folder.
type Manager struct {
	config  Config
	catalog *catalog.Catalog
	pool    *volume.Pool
	vault   *secretsfs.Vault
	secrets *secretsfs.Store

	shortage atomic.Pointer[Shortage]

	// closing ends every operation, and the work that nobody asked for.
	closing context.Context
	close   context.CancelCauseFunc

	// promising makes forks claim room one at a time, in a pool without quotas.
	promising sync.Mutex
	// egress orders the changes to what repos may reach.
	egress sync.Mutex

	mu    sync.Mutex
	repos map[string]*Repo
	trash []*Repo
	// returning are the repos on their way out of the trash, by the names that they will have.
	returning map[string]*Repo
}

// Open takes over a state folder: it adopts the cells that run, finishes or
// undoes what was cut short, and starts the grands that should be up.
func Open(ctx context.Context, config Config) (_ *Manager, retErr error) {
	m := &Manager{config: config, repos: map[string]*Repo{}, returning: map[string]*Repo{}}
	m.closing, m.close = context.WithCancelCause(context.WithoutCancel(ctx))
	err := errors.Join(
		os.MkdirAll(filepath.Join(config.Root, mountsDir), 0o700),
		os.MkdirAll(filepath.Join(config.RunDir, cellsDir), 0o700),
		os.MkdirAll(filepath.Join(config.RunDir, socketsDir), 0o755),
	)
	if err != nil {
		return nil, err
	}
	if m.catalog, err = catalog.Open(filepath.Join(config.Root, "catalog.db")); err != nil {
		return nil, err
	}
	defer func() {
		if retErr != nil {
			m.catalog.Close()
		}
	}()
	if m.pool, err = volume.OpenPool(ctx, config.Pool); err != nil {
		return nil, err
	}
	keys := filepath.Join(config.Root, "keys")
	if err := m.refuseLostKeys(keys); err != nil {
		return nil, err
	}
	if m.vault, err = secretsfs.OpenVault(keys, filepath.Join(config.Root, "host.key")); err != nil {
		return nil, err
	}
	m.keepUnlocksUntilBoot()
	m.secrets = secretsfs.NewStore(m.vault)
	strays, err := m.load()
	if err != nil {
		return nil, err
	}
	m.recoverAll(strays)
	go m.keepHeadroom()
	go m.keepHouse()
	go m.keepRoom()
	go m.keepReserve()
	go m.returnSurplus()
	return m, nil
}

// Find returns the repo of that name.
func (m *Manager) Find(name string) (*Repo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if repo, ok := m.repos[name]; ok {
		return repo, nil
	}
	return nil, fault.InRepo(name, ErrNotFound)
}

// List returns every repo, by name.
func (m *Manager) List() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.repos), func(a, b *Repo) int { return cmp.Compare(a.Name(), b.Name()) })
}

// Close ends the operations under way and waits until they have undone
// themselves. Cells go on running.
func (m *Manager) Close() error {
	return m.finish(func(*Repo) error { return nil })
}

// Shutdown is Close, but stops every cell and unmounts everything. The next
// Open starts the grands that were up.
func (m *Manager) Shutdown(ctx context.Context, job *Job) error {
	ctx = context.WithoutCancel(ctx)
	job.Progress("stop every repo")
	err := m.finish(func(r *Repo) error { return errors.Join(r.stop(ctx), r.unmount(ctx)) })
	if err := errors.Join(err, m.vault.Forget()); err != nil {
		return err
	}
	return job.step("unmount the pool", m.pool.Close)
}

func (m *Manager) finish(last func(*Repo) error) error {
	m.close(ErrShuttingDown)
	repos := m.ListAll()
	errs := make([]error, len(repos))
	var all sync.WaitGroup
	for i, r := range repos {
		all.Go(func() {
			r.turn <- struct{}{}
			defer func() { <-r.turn }()
			r.awaitViews()
			r.closeSocket()
			r.closeGateway()
			// The next daemon may start before this process ends, and would stop forwarding a port that it finds taken.
			defer r.dismiss()
			if r.gone.Load() {
				return
			}
			if err := last(r); err != nil {
				errs[i] = fmt.Errorf("%s: %w", r.Name(), err)
			}
		})
	}
	all.Wait()
	m.setShortage(nil)
	m.catalog.SaveClock()
	return errors.Join(append(errs, m.catalog.Close())...)
}
