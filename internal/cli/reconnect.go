package cli

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"time"

	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/policy"
)

// dial reaches a socket, and never starts a daemon. It says whether this is an agent's process, since a proxy without root cannot look.
func dial(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fault.Errorf(fault.Unreachable, "nothing answers at %s", socket).Try("Check the path, and that the daemon or the proxy runs")
	}
	signs, err := presetSigns(ctx)
	if err != nil {
		conn.Close()
		return nil, err
	}
	_ = json.NewEncoder(conn).Encode(api.Claim{Claim: signs.OfSelf()}) // The call reports a broken connection.
	return conn, nil
}

// presetSigns are those by which the daemon knows an agent by default.
func presetSigns(ctx context.Context) (signs caller.Signs, _ error) {
	preset, err := policy.Load(ctx, policy.Source{Package: policy.Repo, Preset: "repo"})
	if err == nil {
		err = preset.Document(ctx, policy.Repo, "agent_signs", &signs)
	}
	return signs, err
}

// acrossRestarts makes a lasting call, and makes it again whenever the daemon goes away and comes back, until ctx ends or giveUp fires.
// It does not start a daemon that was stopped meanwhile.
func (s *session) acrossRestarts(ctx context.Context, giveUp <-chan time.Time, call func(io.ReadWriteCloser) error) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for err = call(conn); isDaemonGone(err); {
		select {
		case <-ctx.Done():
			return err
		case <-giveUp:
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

func isDaemonGone(err error) bool {
	return err != nil && fault.Explain(err, "").Code == fault.Unreachable
}
