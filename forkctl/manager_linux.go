package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/freeze"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/mirror"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/volume"
	"bulkhead/isolate"
	"bulkhead/isolate/dockerconf"
	"bulkhead/proxy"
	"bulkhead/secretsfs"
)

// Folders under Config.Root and Config.RunDir.
const (
	mountsDir  = "mounts"
	egressDir  = "egress"
	cellsDir   = "cells"
	socketsDir = "docker"
)

// Config says where a Manager keeps things.
type Config struct {
	// Root holds the state, and RunDir the sockets.
	Root, RunDir string
	HostKeyFile  string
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
	// Egress makes the gateways of forks.
	Egress *egress.Host
	// Freeze says where agents are stopped.
	Freeze     *freeze.State
	Gatekeeper Gatekeeper
	// DescribeFolder reads a compose folder of this host, for a mirror.
	DescribeFolder func(ctx context.Context, dir string) (mirror.Folder, error)
}

// ForkLimits keep forks and scratch repos from starving grands.
type ForkLimits struct {
	// Count is how many may exist.
	Count int
	isolate.Limits
	// Overcommit lets forks run on a pool without quotas even when it could
	// not hold them all if they filled their images.
	Overcommit bool
}

// Gatekeeper is all that forkctl calls in the layer above it, which has the policy and the audit log.
type Gatekeeper interface {
	// ServeDocker puts the Docker proxy behind an endpoint, until the result is closed.
	// The proxy calls back into the repo's DockerSocket around each request.
	ServeDocker(DockerEndpoint) io.Closer
	// AdmitToPort says whether a client on the host's loopback may use a fork's port.
	AdmitToPort(repo *Repo, protocol string, client, host netip.AddrPort) bool
	// Audit records a change that the Manager is about to make by itself.
	Audit(operation, repo, target string) error
}

// Job is one operation, as its caller sees it.
type Job = progress.Job

// DockerEndpoint is one listener through which a repo's Docker is reached.
type DockerEndpoint struct {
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
	images  *image.Store
	cells   *running.Host

	freezing sync.Mutex
	purging  sync.Mutex
	shortage atomic.Pointer[Shortage]

	// closing ends every operation, and the work that nobody asked for.
	closing context.Context
	close   context.CancelCauseFunc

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
	if m.vault, err = secretsfs.OpenVault(keys, config.HostKeyFile); err != nil {
		return nil, err
	}
	m.keepUnlocksUntilBoot()
	m.secrets = secretsfs.NewStore(m.vault)
	m.images = &image.Store{
		Pool: m.pool, Vault: m.vault, Secrets: m.secrets, MountsDir: filepath.Join(config.Root, mountsDir),
		Overcommit: config.Forks.Overcommit, Forks: m.forkImages,
	}
	m.cells = &running.Host{
		CellProgram: config.CellProgram, CellsDir: filepath.Join(config.RunDir, cellsDir), EgressDir: filepath.Join(config.Root, egressDir),
		Subnet: config.Subnet, Docker: config.Docker, ForkLimits: config.Forks.Limits, Egress: config.Egress,
		Freeze: config.Freeze,
	}
	strays, err := m.load()
	if err != nil {
		return nil, err
	}
	m.recoverAll(strays)
	m.startHousekeeping()
	return m, nil
}

func (m *Manager) forkImages() (images []*image.Image) {
	for _, r := range m.List() {
		if !r.record.IsGrand() {
			images = append(images, r.image)
		}
	}
	return images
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
	err := m.finish(func(r *Repo) error { return errors.Join(r.Cell.Stop(ctx), r.unmount(ctx)) })
	if err := errors.Join(err, m.vault.Forget()); err != nil {
		return err
	}
	return job.Step("unmount the pool", m.pool.Close)
}

func (m *Manager) finish(last func(*Repo) error) error {
	m.close(ErrShuttingDown)
	repos := m.ListAll()
	errs := make([]error, len(repos))
	var all sync.WaitGroup
	for i, r := range repos {
		all.Go(func() {
			r.opLock <- struct{}{}
			defer func() { <-r.opLock }()
			r.Review.wait()
			r.Docker.close()
			// The next daemon may start before this process ends, and would stop forwarding a port that it finds taken.
			defer r.Cell.Detach()
			if r.record.IsRetired() {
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
