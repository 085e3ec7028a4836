// Package daemon wires the parts together and answers the control socket.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"bulkhead/egress"
	"bulkhead/forkctl"
	"bulkhead/forkctl/freeze"
	"bulkhead/internal/agent/store"
	"bulkhead/internal/api"
	"bulkhead/internal/approval"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/doctor"
	"bulkhead/internal/fault"
	"bulkhead/internal/share"
	"bulkhead/internal/webhook"
)

// maxRunDir leaves room for the sockets' names within the kernel's 107 bytes.
const maxRunDir = 80

// ErrRunning means that another daemon has the run folder.
var ErrRunning = errors.New("a daemon is running already")

type daemon struct {
	calls        callCounts
	dockerLimits dockerLimits
	repos        *forkctl.Manager
	policies     *policies
	audit        *audit.Log
	approvals    *approval.Store
	freezes      *freeze.State
	webhook      *webhook.Sender
	handlers     map[string]handler
	metrics      metrics
	previews     *previews
	stopMetrics  func()
	signs        signsCache
	egress       *egress.Host
	mirrors      egress.Mirrors
	sessions     sessions
	programs     *store.Store
	// opened is repos, for the sockets that are served before forkctl.Open has returned.
	opened atomic.Pointer[forkctl.Manager]
	// closeRepos runs once, for a signal or for `shutdown`.
	closeRepos sync.Once
	// stopListening is how `shutdown` ends Run.
	stopListening func()
}

// Run serves until ctx ends, which leaves every cell running, or until `shutdown`.
func Run(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return fault.Errorf(fault.Denied, "the daemon must run as root").Try("Start it with sudo", "sudo", "bulkhead", "daemon")
	}
	unix.Umask(0o022)
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	lock, err := claimFolders()
	if err != nil {
		return err
	}
	defer lock.Close()
	d, err := open(ctx)
	if err != nil {
		return explain(err, "")
	}
	defer d.audit.Close()
	defer d.policies.keeper.Close()
	listener, err := forkctl.ListenForAll(api.ControlSocket())
	if err != nil {
		return errors.Join(err, d.repos.Close())
	}
	d.stopListening = func() { listener.Close() }
	defer context.AfterFunc(ctx, d.stopListening)()
	slog.Info("listening", "socket", api.ControlSocket())
	announceReady()

	callCtx, endCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	var calls sync.WaitGroup
	d.accept(callCtx, listener, &calls)
	d.closeRepos.Do(func() {
		endCalls(forkctl.ErrShuttingDown)
		err = d.closeForSignal()
	})
	d.stopMetrics()
	d.previews.stop()
	endCalls(forkctl.ErrShuttingDown)
	lock.Close() // The next daemon need not wait for slow readers.
	calls.Wait()
	return err
}

func claimFolders() (*os.File, error) {
	if len(api.RunDir()) > maxRunDir {
		return nil, fmt.Errorf("BULKHEAD_RUNDIR is too long for the sockets in it: use at most %d bytes", maxRunDir)
	}
	if err := errors.Join(os.MkdirAll(api.Root(), 0o700), os.MkdirAll(api.RunDir(), 0o755)); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(api.RunDir(), "daemon.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrRunning
		}
		return nil, err
	}
	return lock, nil
}

func open(ctx context.Context) (*daemon, error) {
	root := api.Root()
	settings, err := loadConfig(root)
	if err != nil {
		return nil, err
	}
	program, err := doctor.CellProgram()
	if err != nil {
		return nil, err
	}
	d := &daemon{metrics: newMetrics(), freezes: freeze.Open(filepath.Join(root, "freeze.json"))}
	if d.policies, err = loadPolicies(ctx, root, settings, d.metrics); err != nil {
		return nil, err
	}
	d.mirrors = egress.FindMirrors("/")
	if d.egress, err = d.newEgress(root, settings); err != nil {
		return nil, err
	}
	if d.audit, err = audit.Open(filepath.Join(root, "audit.log")); err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only tells a reader where a message is from.
	d.webhook = webhook.Start(ctx, settings.Webhook.URL, host)
	if d.approvals, err = approval.Open(approval.Config{Dir: filepath.Join(root, "approvals"), Record: d.record, Notify: d.webhook.Send, Repo: d.repoOfRequest}); err != nil {
		return nil, errors.Join(err, d.audit.Close())
	}
	d.programs = store.New(filepath.Join(root, "programs"), d.sessions.usesPrograms)
	d.handlers = d.declareHandlers()
	d.repos, err = forkctl.Open(ctx, forkctl.Config{
		HostKeyFile: hostKeyFile(),
		Root:        root, RunDir: api.RunDir(), Pool: settings.pool(root), CellProgram: program, Subnet: settings.Network.Subnet, Gatekeeper: d,
		CheckpointEvery: settings.Checkpoints.Every, Forks: settings.Forks.limits(),
		Docker: settings.Docker, Egress: d.egress, DescribeFolder: describeFolder, Freeze: d.freezes,
	})
	if err != nil {
		d.audit.Close()
		return nil, err
	}
	d.opened.Store(d.repos)
	if d.webhook != nil {
		go d.announceSpace(ctx)
	}
	for _, repo := range d.repos.List() {
		d.adoptSessions(repo)
	}
	d.previews = d.openPreviews(root, settings.Preview)
	d.stopMetrics = d.metrics.serve(settings.Metrics.Address, d.repos)
	return d, nil
}

func (d *daemon) accept(ctx context.Context, listener net.Listener, calls *sync.WaitGroup) {
	for conn := range share.Connections(listener.Accept) {
		calls.Go(func() {
			defer conn.Close()
			uid, err := caller.UID(conn)
			if err != nil {
				return
			}
			leave, ok := d.calls.enter(uid) // Before its ancestry is read, which costs more.
			if !ok {
				return
			}
			defer leave()
			if identity, err := d.identify(conn); err == nil {
				d.serve(ctx, conn, identity)
			}
		})
	}
}

func (d *daemon) shutdown(ctx context.Context, r *request, _ api.None) (_ api.None, err error) {
	err = forkctl.ErrShuttingDown
	d.closeRepos.Do(func() {
		err = d.repos.Shutdown(ctx, r.job)
		d.stopListening()
	})
	return api.None{}, err
}
