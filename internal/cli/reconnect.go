package cli

import (
	"context"
	"io"
	"net"
	"time"

	"bulkhead/internal/api"
)

// dial reaches a socket, and never starts a daemon.
func dial(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, api.Errorf(api.CodeUnreachable, "nothing answers at %s", socket).Try("Check the path, and that the daemon or the proxy runs")
	}
	return conn, nil
}

// acrossRestarts makes a lasting call, and makes it again whenever the daemon goes away and comes back, until ctx ends.
// It does not start a daemon that was stopped meanwhile.
func (s *session) acrossRestarts(ctx context.Context, call func(io.ReadWriteCloser) error) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for err = call(conn); isDaemonGone(err); {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(250 * time.Millisecond):
		}
		if s.socket == "" && s.remote.name == "" {
			conn, err = dial(ctx, api.ControlSocket())
		} else {
			conn, err = s.connect(ctx)
		}
		if err == nil {
			err = call(conn)
		}
	}
	return err
}

func isDaemonGone(err error) bool { return err != nil && api.AsError(err).Code == api.CodeUnreachable }
