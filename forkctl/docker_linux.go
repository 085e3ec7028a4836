package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/running"
	"bulkhead/proxy"
)

// DockerSocket is the way to a repo's Docker through the proxy.
type DockerSocket struct {
	repo *Repo
	// server serves the socket on the host. The repo's opLock guards it and lingers.
	server io.Closer
	// lingers is set once closeAfter has taken the socket over.
	lingers bool
}

// Path returns the socket's path on the host. It holds part of the GUID, so that a stale DOCKER_HOST never leads to another repo.
func (d *DockerSocket) Path() string {
	return filepath.Join(d.repo.m.config.RunDir, socketsDir, running.ShortID(d.repo.record.GUID)+".sock")
}

func (d *DockerSocket) serve(listener net.Listener, caller *proxy.Caller, dial running.Dialer) io.Closer {
	return d.repo.m.config.Gatekeeper.ServeDocker(DockerEndpoint{Repo: d.repo, Listener: listener, Caller: caller, Dial: dial})
}

// open serves the socket on the host. Anyone can connect, since its mode could name only one group; the Gatekeeper decides who is served.
func (d *DockerSocket) open() error {
	listener, err := ListenForAll(d.Path())
	if err == nil {
		d.server = d.serve(listener, nil, d.dial)
	}
	return err
}

func (d *DockerSocket) close() {
	if d.lingers {
		return
	}
	if d.server != nil {
		d.server.Close()
		d.server = nil
	}
	_ = os.Remove(d.Path()) // There only if a daemon died.
}

// closeAfter keeps the socket out of close's reach, until a delay after the result is called.
// docker connects again when its first ping takes long.
func (d *DockerSocket) closeAfter(delay time.Duration) (begin func()) {
	server := d.server
	d.server, d.lingers = nil, server != nil
	return func() {
		if server != nil {
			time.AfterFunc(delay, func() { server.Close() })
		}
	}
}

// ListenForAll listens at path, in place of a socket that a dead process left.
func ListenForAll(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// OpenEndpoint gives a caller who cannot reach the host's socket a way to the repo's Docker.
func (d *DockerSocket) OpenEndpoint(caller proxy.Caller) (running.Dialer, io.Closer, error) {
	path := filepath.Join(d.repo.m.cells.CellsDir, "door-"+checkpoint.RandomID())
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, nil, err
	}
	caller.Via = running.ViaSocket
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) }
	return dial, d.serve(listener, &caller, d.dial), nil
}

// dial starts a repo that is merely stopped, but not one that was taken down.
func (d *DockerSocket) dial(ctx context.Context) (net.Conn, error) {
	r := d.repo
	if err := r.Cell.CheckThawed(); err != nil {
		return nil, err
	}
	cell := r.Cell.IfOpen()
	if cell == nil {
		// The start does not use ctx: docker gives up on its first ping sooner than a cell starts.
		started := make(chan error, 1)
		go func() {
			_, err := r.ensureOpen(r.m.closing, progress.Unattended(r.Name()), false)
			started <- err
		}()
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case err := <-started:
			if cell = r.Cell.Running(); errors.Is(err, ErrDown) || err == nil && cell == nil {
				return nil, fmt.Errorf("%w: start it with `bulkhead repo up --name %s`", r.record.Error(ErrDown), r.Name())
			} else if err != nil {
				return nil, err
			}
		}
	}
	return r.activity.Watch(cell.Process().DialDocker(ctx))
}
