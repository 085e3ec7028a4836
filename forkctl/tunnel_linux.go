package forkctl

import (
	"context"
	"io"
	"net"
	"net/netip"
	"path/filepath"

	"bulkhead/internal/fault"
	"bulkhead/isolate/network"
)

// Dialer makes one connection into a repo.
type Dialer func(context.Context) (net.Conn, error)

// OpenDoor gives the job's caller, who cannot reach the host's socket, a way to the repo's Docker.
func (r *Repo) OpenDoor(job *Job) (Dialer, io.Closer, error) {
	path := filepath.Join(r.m.config.RunDir, cellsDir, "door-"+randomID())
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, nil, err
	}
	caller := job.Caller
	caller.Via = ViaSocket
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) }
	return dial, r.m.config.Guard(Door{Repo: r, Listener: listener, Caller: &caller, Dial: r.dialDocker}), nil
}

// OpenPort returns a way to a TCP port on the repo's own localhost, and starts the repo if need be.
func (r *Repo) OpenPort(ctx context.Context, job *Job, port uint16) (Dialer, error) {
	if _, err := r.use(ctx, job, false); err != nil {
		return nil, err
	}
	if err := r.beforeUse(ctx, "before a tunnel"); err != nil {
		return nil, err
	}
	oneAtATime := make(chan struct{}, 1) // Each dial holds a thread.
	return func(ctx context.Context) (net.Conn, error) {
		l := r.running()
		if l == nil || !l.isOpen() {
			return nil, fault.InRepo(r.name, ErrDown)
		}
		oneAtATime <- struct{}{}
		defer func() { <-oneAtATime }()
		return r.activity.Watch(network.Dial(ctx, l.cell.Network(), "tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)))
	}, nil
}
