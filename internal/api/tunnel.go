package api

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/hashicorp/yamux"

	"bulkhead/internal/share"
)

// The operations whose input and output carry connections.
var (
	RepoDocker = Operation[Named, None]{Info{
		Name: "repo.docker", Effect: Reads, Summary: "Connect to a repo's Docker socket",
	}}
	RepoTunnel = Operation[TunnelParams, None]{Info{
		Name: "repo.tunnel", Effect: Changes, Summary: "Reach a repo's service on a local port, until Ctrl-C",
		Example: "bulkhead -m prod repo tunnel --name shop:try --port 8080",
	}}
)

// TunnelParams are the parameters of RepoTunnel.
type TunnelParams struct {
	Named
	Port int `json:"port" required:"" help:"the TCP port, as the repo's sandbox sees it on localhost"`
}

// Each tunnelled connection can make the daemon hold a window of data.
const (
	tunnelWindow = 256 << 10
	maxTunnelled = 512
	// tunnelledCost is in descriptors, and high enough to bound those windows too.
	tunnelledCost = 16
)

// duplex joins a reader and a writer for yamux, which closes it when it ends.
type duplex struct {
	io.Reader
	io.Writer
	close func()
}

func (d duplex) Close() error {
	d.close()
	return nil
}

// ServeTunnel connects each of the client's connections through dial, until the call ends.
func (c *Call) ServeTunnel(ctx context.Context, descriptors share.Share, dial func(context.Context) (net.Conn, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config := sessionConfig()
	config.MaxStreamWindowSize = tunnelWindow
	session, err := yamux.Server(duplex{&withoutPings{Reader: c.Stdin}, c.Stdout, cancel}, config)
	if err != nil {
		return err
	}
	c.Reach(Connected)
	for {
		stream, err := session.AcceptStreamWithContext(ctx)
		if err != nil {
			return nil //nolint:nilerr // Every tunnel ends with its client leaving.
		}
		if session.NumStreams() > maxTunnelled {
			return errors.New("too many connections through the tunnel")
		}
		go func() {
			var conn net.Conn
			err := errors.New("this repo has used its share of connections through tunnels")
			if release, ok := descriptors.Take(tunnelledCost); ok {
				defer release()
				conn, err = dial(ctx)
			}
			if err != nil {
				c.Warn(err.Error())
				stream.Close()
				deliver(nil, stream)
				return
			}
			splice(ctx, stream, conn)
		}()
	}
}

// Tunnel sends the connections of a listener through a call, whose input and
// output it sets in with. It closes the listener when ctx ends.
func Tunnel(ctx context.Context, listener net.Listener, with *Attachments) error {
	toDaemon, ours := io.Pipe()
	fromDaemon, theirs := io.Pipe()
	with.Stdin, with.Stdout = toDaemon, theirs
	hangUp := func() { toDaemon.Close(); fromDaemon.Close(); listener.Close() }
	context.AfterFunc(ctx, hangUp)
	session, err := yamux.Client(duplex{fromDaemon, ours, hangUp}, sessionConfig())
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			stream, err := session.OpenStream()
			if err != nil {
				conn.Close()
				return
			}
			go splice(ctx, stream, conn)
		}
	}()
	return nil
}

// splice passes on the end of each direction by itself: `docker exec -i` needs that.
func splice(ctx context.Context, stream *yamux.Stream, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var both sync.WaitGroup
	both.Go(func() {
		_, _ = io.Copy(stream, conn) // However it ends, the other side learns of it.
		stream.Close()
	})
	deliver(conn, stream)
	if half, ok := conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		conn.Close()
	}
	both.Wait()
}
