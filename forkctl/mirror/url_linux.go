package mirror

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/vishvananda/netlink"

	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/mirror/shell"
	"bulkhead/internal/share"
	"bulkhead/isolate/thread"
)

const dialLimit = 20 * time.Second

// withURL runs the engine's clients in a container of their own, which writes nothing to disk. The cell has no way
// out, so they connect to a relay inside it, under the server's own name or address, and TLS goes from end to end.
func withURL(ctx context.Context, u *database.URL, docker *client.Client, network *os.File, image string, use func(database.Server) error) error {
	var unreachable atomic.Pointer[error]
	dial := func() (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp", u.Address())
		if err != nil {
			unreachable.Store(&err)
		}
		return conn, err
	}
	host := &container.HostConfig{NetworkMode: "host", ReadonlyRootfs: true, LogConfig: container.LogConfig{Type: "none"}}
	address, err := netip.ParseAddr(u.Host)
	if err != nil {
		address, host.ExtraHosts = netip.MustParseAddr("127.0.0.1"), []string{u.Host + ":127.0.0.1"}
	}
	listener, err := listenIn(network, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	go relay(listener, dial)

	created, err := docker.ContainerCreate(ctx, client.ContainerCreateOptions{HostConfig: host, Config: &container.Config{
		Image: image, Entrypoint: []string{"/bin/sh"}, OpenStdin: true, Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}})
	if err != nil {
		return err
	}
	defer shell.Remove(ctx, docker, created.ID)
	if _, err := docker.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err != nil {
		return err
	}
	source, err := u.From(ctx, shell.Exec{Docker: docker, Container: created.ID}, listener.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return err
	}
	if err = use(source); err != nil && unreachable.Load() != nil { // The client has only seen the relay hang up.
		return fmt.Errorf("cannot reach the server: %w", *unreachable.Load())
	}
	return err
}

// listenIn gives the namespace the address, until its cell stops.
func listenIn(network *os.File, address netip.Addr) (listener net.Listener, _ error) {
	err := thread.InNetwork(network, func() (err error) {
		if !address.IsLoopback() {
			lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}
			err = netlink.AddrReplace(lo, &netlink.Addr{IPNet: netlink.NewIPNet(address.AsSlice())})
		}
		if err == nil {
			listener, err = net.Listen("tcp", netip.AddrPortFrom(address, 0).String())
		}
		return err
	})
	return listener, err
}

func relay(listener net.Listener, dial func() (net.Conn, error)) {
	for inside := range share.Connections(listener.Accept) {
		go func() {
			defer inside.Close()
			outside, err := dial()
			if err != nil {
				return
			}
			go func() {
				defer outside.Close()
				_, _ = io.Copy(outside, inside) // The client reports a connection that breaks.
			}()
			_, _ = io.Copy(inside, outside)
		}()
	}
}
