package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

// How a caller reached a repo's Docker, as policy sees it.
const (
	ViaSocket    = "socket"
	ViaSandbox   = "sandbox"
	ViaContainer = "container"
)

const nobody = 65534

// openSocket serves the repo's Docker socket on the host. Anyone can connect,
// since its mode could name only one group; the guard decides who is served.
func (r *Repo) openSocket() error {
	listener, err := ListenForAll(r.Socket())
	if err != nil {
		return err
	}
	r.socket = r.m.config.Guard(Door{Repo: r, Listener: listener, Dial: r.dialDocker})
	return nil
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

func (r *Repo) closeSocket() {
	if r.socket != nil {
		r.socket.Close()
		r.socket = nil
	}
	_ = os.Remove(r.Socket()) // There only if a daemon died.
}

// dialDocker starts a repo that is merely stopped, but not one that was taken down.
func (r *Repo) dialDocker(ctx context.Context) (net.Conn, error) {
	l := r.running()
	if l == nil || !l.isOpen() {
		// Apart from ctx: docker gives up on its first ping sooner than a cell starts.
		started := make(chan error, 1)
		go func() {
			_, err := r.use(r.m.closing, unattended(r.name), false)
			started <- err
		}()
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case err := <-started:
			if l = r.running(); errors.Is(err, ErrDown) || err == nil && l == nil {
				return nil, fmt.Errorf("%w: start it with `bulkhead repo up --name %s`", fault.InRepo(r.name, ErrDown), r.name)
			} else if err != nil {
				return nil, err
			}
		}
	}
	return r.activity.Watch(l.cell.DialDocker(ctx))
}

// ResolveBind follows the symlinks in a bind's source; see isolate.Cell.
func (r *Repo) ResolveBind(source string) (string, error) {
	if key, isSecret := secretOfBind(source); isSecret {
		return r.resolveSecretFile(key)
	}
	l := r.running()
	if l == nil {
		return "", fault.InRepo(r.name, ErrDown)
	}
	return r.resolveAliased(l.cell, source)
}

// AfterStart publishes the ports of a container that has just started. As on
// plain Docker, one whose port is taken does not stay running. A database
// that a new fork's hook has started is re-keyed before the hook goes on.
func (r *Repo) AfterStart(ctx context.Context, container string) error {
	// A grand that is run by hand is up as well, and comes back after a reboot.
	if record := r.Record(); record.Kind.IsGrand() && record.Wish == "" {
		if err := r.update(func(record *catalog.Repo) { record.Wish = cmp.Or(record.Wish, catalog.WishUp) }); err != nil {
			return err
		}
	}
	l := r.running()
	if l == nil {
		return nil
	}
	if keys := l.rekeyer.Load(); keys != nil {
		keys.Rekey(ctx, container)
	}
	if l.publish(ctx) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.stopLimit())
	defer cancel()
	found, err := l.stack.ContainerInspect(ctx, container, client.ContainerInspectOptions{})
	if err != nil {
		return nil //nolint:nilerr // It has come and gone.
	}
	for _, mapping := range *l.mappings.Load() {
		if mapping.Err != nil && mapping.Container == strings.TrimPrefix(found.Container.Name, "/") {
			_, err := l.stack.ContainerStop(ctx, found.Container.ID, client.ContainerStopOptions{})
			return errors.Join(mapping.Err, err)
		}
	}
	return nil
}
