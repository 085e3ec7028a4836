package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	"bulkhead/isolate/network"
	"bulkhead/proxy"
)

// queryLimit is how long a cell's dockerd may take over a list.
const queryLimit = 30 * time.Second

// live is what this process holds of a running cell.
type live struct {
	repo  *Repo
	cell  *isolate.Cell
	stack *stack.Stack
	// containers serves those that bind Docker's socket.
	containers io.Closer
	// ctx ends when the cell does, or is dismissed.
	ctx    context.Context
	cancel context.CancelFunc
	opened atomic.Bool
	// gateway is nil in a grand.
	gateway     atomic.Pointer[egress.Gateway]
	credentials credentialCache
	// rekeyer is set during a fork's first start.
	rekeyer atomic.Pointer[rekey.Rekeyer]

	publishing sync.Mutex
	publisher  network.Publisher
	mappings   atomic.Pointer[[]network.Mapping]
}

// attend begins to look after a cell that was just started or adopted.
func (r *Repo) attend(cell *isolate.Cell) (*live, error) {
	docker, err := stack.New(cell.DialDocker)
	if err != nil {
		return nil, err
	}
	l := &live{repo: r, cell: cell, stack: docker}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.mappings.Store(new([]network.Mapping))
	if link, has := r.link(); has {
		l.publisher = network.NewUplink(link, cell.Network(), r.Descriptors("ports"))
	} else {
		l.publisher = network.NewRelay(cell.Network(), r.Descriptors("ports"), r.Record().HostPorts, r.admitToPort)
		l.openGateway()
	}
	r.mu.Lock()
	r.live = l
	r.mu.Unlock()
	l.containers = r.m.config.Guard(Door{
		Repo: r, Listener: cell.ContainerListener(), Dial: cell.DialDocker,
		Caller: &proxy.Caller{UID: nobody, GID: nobody, Via: ViaContainer},
	})
	go r.supervise(l)
	return l, nil
}

// dismiss stops looking after the cell, which is about to end or has.
func (r *Repo) dismiss() {
	r.closeGateway()
	r.mu.Lock()
	l := r.live
	r.live = nil
	r.mu.Unlock()
	if l == nil {
		return
	}
	l.cancel()
	l.publishing.Lock()
	defer l.publishing.Unlock()
	l.publisher.Close()
	go func() {
		<-l.cell.Done() // Containers may use their socket while they stop.
		l.containers.Close()
		l.stack.Close()
	}()
}

// open lets callers in and publishes the ports.
func (l *live) open() {
	if l.opened.Swap(true) {
		return
	}
	go l.stack.Watch(l.ctx, func() {
		if err := l.publish(l.ctx); err != nil && l.ctx.Err() == nil {
			slog.Warn("publish ports", "repo", l.repo.name, "error", err)
		}
	})
}

func (l *live) isOpen() bool { return l.opened.Load() }

// publish brings the host's ports in line with the containers'. Its error
// names the ports that could not be had; the others work.
func (l *live) publish(ctx context.Context) error {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	if l.ctx.Err() != nil || !l.isOpen() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	ports, err := l.stack.Ports(ctx)
	if err != nil {
		return err
	}
	mappings, err := l.publisher.Publish(ports)
	l.mappings.Store(&mappings)
	for _, mapping := range mappings {
		if mapping.Err != nil {
			err = errors.Join(err, &PortError{mapping.Container, mapping.Err})
		}
	}
	return errors.Join(err, l.repo.rememberPorts(mappings))
}

// PortError is a container's port that cannot be published on the host.
type PortError struct {
	Container string
	Err       error
}

func (e *PortError) Error() string { return fmt.Sprintf("container %s: %v", e.Container, e.Err) }

func (e *PortError) Unwrap() error {
	return fault.New(fault.Failed, "port taken").Try("See what has the port", "ss", "-lntup")
}

// maxRememberedPorts bounds what a fork can add to the catalog.
const maxRememberedPorts = 1024

func (r *Repo) rememberPorts(mappings []network.Mapping) error {
	record := r.Record()
	if record.Kind.IsGrand() {
		return nil
	}
	ports := map[string]uint16{}
	maps.Copy(ports, record.HostPorts)
	for _, mapping := range mappings {
		if _, known := ports[mapping.Key()]; mapping.Err == nil && (known || len(ports) < maxRememberedPorts) {
			ports[mapping.Key()] = mapping.Host.Port()
		}
	}
	if maps.Equal(ports, record.HostPorts) {
		return nil
	}
	return r.update(func(record *catalog.Repo) { record.HostPorts = ports })
}
