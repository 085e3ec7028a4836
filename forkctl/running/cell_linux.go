package running

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/stack"
	"bulkhead/isolate"
	"bulkhead/isolate/network"
	"bulkhead/proxy"
)

// How a caller reached a repo's Docker, as policy sees it.
const (
	ViaSocket    = "socket"
	ViaSandbox   = "sandbox"
	ViaContainer = "container"
)

const (
	nobody = 65534
	// QueryLimit is how long a cell's dockerd may take to answer a query.
	QueryLimit = 30 * time.Second
)

// Cell is what this process holds of a running cell.
type Cell struct {
	// Docker reaches the cell's dockerd without the proxy.
	Docker *stack.Stack
	// Rekeyer is set during a fork's first start.
	Rekeyer atomic.Pointer[rekey.Rekeyer]

	repo    *Supervisor
	process *isolate.Cell
	// containers serves those that bind Docker's socket.
	containers io.Closer
	// ctx ends when the cell does, or is detached.
	ctx    context.Context
	cancel context.CancelFunc
	opened atomic.Bool
	// gateway is nil in a grand.
	gateway     atomic.Pointer[egress.Gateway]
	credentials credentialCache

	publishing sync.Mutex
	publisher  network.Publisher
	logPorts   stack.LogPorts
	status     atomic.Pointer[Status]
}

// attach begins to serve and watch a cell that was just started or adopted.
func (s *Supervisor) attach(process *isolate.Cell) (*Cell, error) {
	docker, err := stack.New(process.DialDocker)
	if err != nil {
		return nil, err
	}
	c := &Cell{repo: s, process: process, Docker: docker}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.status.Store(&Status{})
	if link, has := s.link(); has {
		c.publisher = network.NewUplink(link, process.Network(), s.Descriptors("ports"))
	} else {
		c.publisher = network.NewRelay(process.Network(), s.Descriptors("ports"), s.record.Get().HostPorts, s.owner.AdmitToPort)
		if err := c.serveGateway(); err != nil {
			slog.Error("the repo has no egress until it is restarted", "repo", s.record.Name, "error", err)
		}
	}
	s.cell.Store(c)
	c.containers = s.owner.ServeDocker(process.ContainerListener(), &proxy.Caller{UID: nobody, GID: nobody, Via: ViaContainer}, process.DialDocker)
	go c.watch()
	return c, nil
}

// watch reports a cell that ends by itself.
func (c *Cell) watch() {
	select {
	case <-c.ctx.Done():
	case <-c.process.Done():
	}
	if !c.HasEnded() {
		c.cancel()
		slog.Error("the cell ended", "repo", c.repo.record.Name)
		c.repo.owner.CellDied()
	}
}

// Detach stops serving the cell, and releases the host's ports. It does not end the cell.
func (s *Supervisor) Detach() {
	c := s.cell.Load()
	if c == nil {
		return
	}
	if gateway := c.gateway.Load(); gateway != nil {
		gateway.Close() // It saves its log, which EgressLog reads once the cell is gone.
	}
	s.cell.Store(nil)
	c.cancel()
	c.publishing.Lock()
	defer c.publishing.Unlock()
	c.publisher.Close()
	go func() {
		<-c.process.Done() // Containers may use their socket while they stop.
		c.containers.Close()
		c.Docker.Close()
	}()
}

// Open lets callers in, and keeps the ports published from now on.
func (c *Cell) Open() {
	if c.opened.Swap(true) {
		return
	}
	go c.Docker.Watch(c.ctx, func() {
		if err := errors.Join(c.Publish(c.ctx), c.ReachHost(c.ctx)); err != nil && !c.HasEnded() {
			slog.Warn("publish ports", "repo", c.repo.record.Name, "error", err)
		}
	})
}

// IsOpen reports whether callers are let in.
func (c *Cell) IsOpen() bool { return c.opened.Load() }

// HasEnded reports whether the cell has died, or was stopped or detached.
func (c *Cell) HasEnded() bool { return c.ctx.Err() != nil }

// Process returns the cell's namespaces and first process.
func (c *Cell) Process() *isolate.Cell { return c.process }

// ResumeContainers starts those that ran before the cell last stopped.
func (c *Cell) ResumeContainers(ctx context.Context, job *progress.Job) error {
	record, pace := c.repo.record, stack.Eager
	if record.IsGrand() {
		pace = stack.Patient
	}
	return job.Step("start containers", func() error {
		problems, err := c.Docker.Resume(ctx, record.Get().Resume, stack.Plan{Pace: pace})
		if err != nil {
			return err
		}
		for _, problem := range problems {
			job.Warn(problem.Error())
		}
		return record.Update(func(record *catalog.Repo) { record.Resume = nil })
	})
}

// ResolveBind follows a bind's source through aliases and symlinks, either of which may lead to the other.
func (c *Cell) ResolveBind(source string) (string, error) {
	aliases, err := c.repo.image.Aliases()
	for range len(aliases) + 1 {
		if err == nil {
			source, err = c.process.ResolveBind(aliases.Apply(source))
		}
		if aliases.Apply(source) == source {
			break
		}
	}
	return source, err
}
