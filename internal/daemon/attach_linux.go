package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	wire "bulkhead/isolate/session"
)

// endGrace is how long a command has after SIGHUP.
const endGrace = 3 * time.Second

func (d *daemon) listSessions(ctx context.Context, r *request, p api.SessionFilter) ([]api.Session, error) {
	visible := slices.DeleteFunc(d.sessions.all(), func(s *session) bool {
		repo, named := factsOf(s.repo), api.SessionNamed{ID: s.Session.ID}
		may := func(operation string, params any) bool {
			input := repoInput{Version: inputVersion, TimeNS: time.Now().UnixNano(), Operation: operation, Caller: r.caller, Repo: repo, Session: s.facts(), Params: params}
			return d.policies.of(repo.Name).repo.Decide(ctx, input).Allowed
		}
		return p.Repo != "" && p.Repo != repo.Name || !may(api.TermAttach.Name, api.AttachParams{SessionNamed: named}) && !may(api.TermEnd.Name, named)
	})
	listed := make([]api.Session, len(visible))
	var asking sync.WaitGroup
	for i, s := range visible {
		asking.Go(func() { listed[i] = s.describe() })
	}
	asking.Wait()
	return listed, nil
}

func endSession(_ context.Context, r *request, _ api.SessionNamed) (api.Session, error) {
	r.session.shell.Signal(unix.SIGHUP)
	info := r.session.describe()
	for due := time.Now().Add(endGrace); info.ExitCode == nil && info.State != api.SessionUnknown && time.Now().Before(due); info = r.session.describe() {
		time.Sleep(20 * time.Millisecond)
	}
	r.session.end()
	info.State = api.SessionEnded
	return info, nil
}

func attach(ctx context.Context, r *request, p api.AttachParams) (api.Exit, error) {
	if p.For == "" {
		return r.attachSession(ctx, r.session, (*isolate.WindowSize)(p.Terminal), nil)
	}
	limit, err := time.ParseDuration(p.For)
	if err != nil || limit < 0 {
		return api.Exit{}, fault.Errorf(fault.Usage, "%.40q is not a length of time", p.For).Try("Give one with its unit, such as 30s, 5m or 0s")
	}
	return r.attachSession(ctx, r.session, nil, &limit)
}

// attachment is one call's hold on a session.
type attachment struct {
	*request
	conn *wire.Conn
	// isLeaving is set once the client has asked to detach.
	isLeaving atomic.Bool
}

// attachSession passes a session's output to the call until the command ends or the call is detached.
// With a limit it only reads, and for that long at most.
func (r *request) attachSession(ctx context.Context, s *session, size *isolate.WindowSize, limit *time.Duration) (api.Exit, error) {
	conn, err := s.shell.Session.Dial()
	if err != nil {
		return s.lost(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s.clients.Add(1)
	defer s.clients.Add(-1)
	if err := conn.Send(wire.WithSize(wire.Attach, size)); err != nil {
		return s.lost(err)
	}
	a := &attachment{request: r, conn: conn}
	r.Announce(s.Attachment)
	r.Reach(api.Connected)
	go a.steer(ctx, s)
	if limit == nil {
		go a.forwardInput()
	}
	for {
		message, err := conn.Receive()
		switch {
		case ctx.Err() != nil:
			return api.Exit{}, s.goesOn(fault.Explain(context.Cause(ctx), ""))
		case err != nil && a.isLeaving.Load():
			return api.Exit{Running: true, Session: s.Session.ID}, nil
		case err != nil:
			return s.lost(fault.Errorf(fault.Failed, "detached, since another client attached or this one took no output"))
		}
		switch message.Kind {
		case wire.Stdout:
			_, err = r.Stdout.Write(message.Data)
		case wire.Stderr:
			_, err = r.Stderr.Write(message.Data)
		case wire.Lost:
			r.Warn(fmt.Sprintf("the oldest %d bytes of output were dropped while nobody read them", message.Number()))
		case wire.Running:
			if limit != nil {
				time.AfterFunc(*limit, a.leave)
				limit = nil
			}
		case wire.Exited:
			s.end()
			return api.Exit{Code: message.Number()}, nil
		}
		if err != nil {
			return api.Exit{}, err
		}
	}
}

// lost tells a session that goes on without this client from one that was killed.
func (s *session) lost(err error) (api.Exit, error) {
	if _, queryErr := s.shell.Session.ExitCode(); queryErr != nil && !errors.Is(queryErr, os.ErrDeadlineExceeded) {
		return api.Exit{Code: 128 + int(unix.SIGKILL)}, nil //nolint:nilerr // That is how its command ended.
	}
	return api.Exit{}, s.goesOn(fault.Explain(err, ""))
}

func (s *session) goesOn(err *fault.Error) error {
	return fault.Errorf(err.Code, "%s", err.Message).Try("The session goes on; attach again", "bulkhead", "term", "attach", s.Session.ID)
}

// leave loses no output: what the holder has sent can still be read, and it keeps the rest.
func (a *attachment) leave() {
	a.isLeaving.Store(true)
	_ = a.conn.CloseRead() // It may be closed.
}

func (a *attachment) forwardInput() {
	for buffer := make([]byte, wire.MaxData); ; {
		n, err := a.Stdin.Read(buffer)
		if n > 0 && a.conn.Send(wire.Message{Kind: wire.Input, Data: buffer[:n]}) != nil {
			return
		}
		if errors.Is(err, io.EOF) && !a.HasLeft() { // A dropped connection is not the end of the input.
			_ = a.conn.Send(wire.Message{Kind: wire.InputEnd}) // The session may have ended.
		}
		if err != nil {
			return
		}
	}
}

func (a *attachment) steer(ctx context.Context, s *session) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-a.Events:
			if event.Detach {
				a.leave()
			}
			if event.Resize != nil {
				_ = a.conn.Send(wire.WithSize(wire.Resize, (*isolate.WindowSize)(event.Resize))) // The session may have ended.
			}
			if sig := unix.SignalNum(event.Signal); sig != 0 {
				s.shell.Signal(sig)
			}
		}
	}
}
