package api

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"sync"

	"github.com/hashicorp/yamux"

	"bulkhead/internal/fault"
)

// Attachments are a call's connections to its caller. Any may be nil.
type Attachments struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Events         <-chan Event
	Progress       func(step string)
	Warn           func(message string)
	Reached        func(Milestone)
	// HoldStdout keeps the output back until Reached has returned.
	HoldStdout bool
	// Attached comes before Connected, if the command runs in a session.
	Attached func(Attachment)
	// Agent makes the call with an agent's rights at most.
	Agent bool
}

// Call performs the operation over conn, and closes conn. When ctx ends it
// asks the daemon to undo the operation, and waits until it has.
func (op Operation[Params, Result]) Call(ctx context.Context, conn io.ReadWriteCloser, params Params, with Attachments) (result Result, err error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		conn.Close()
		return result, err
	}
	stdout := &watched{Writer: cmp.Or(with.Stdout, io.Discard)}
	with.Stdout = stdout
	answer, err := exchange(ctx, conn, Request{Version, op.Name, encoded, with.Agent}, with)
	switch {
	case err != nil:
		return result, fault.Errorf(fault.Unreachable, "lost the daemon during %s: %v", op.Name, err).
			Try("The next daemon finishes or undoes it; see where things stand", "bulkhead", "repo", "list")
	case answer.Error != nil:
		return result, answer.Error
	case stdout.err != nil:
		return result, fault.Errorf(fault.Failed, "the command has ended, but some of its output is lost: %v", stdout.err).Try("Send the output to a place that has room for it")
	default:
		return result, json.Unmarshal(answer.Data, &result)
	}
}

func exchange(ctx context.Context, conn io.ReadWriteCloser, request Request, with Attachments) (*reply, error) {
	session, err := yamux.Client(conn, sessionConfig())
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer session.Close()
	var s streams
	if err := s.establish(session.Open); err != nil {
		return nil, err
	}
	sender := json.NewEncoder(s.control)
	if err := sender.Encode(request); err != nil {
		return nil, err
	}
	go sendEvents(ctx, sender, with.Events, session.CloseChan())
	go func() {
		if with.Stdin != nil {
			_, _ = io.Copy(s.stdin, with.Stdin) // The daemon may stop reading; its reply says why.
		}
		s.stdin.Close()
	}()
	var output sync.WaitGroup
	defer output.Wait()
	deliverStdout := sync.OnceFunc(func() { output.Go(func() { deliver(with.Stdout, s.stdout) }) })
	defer deliverStdout()
	if !with.HoldStdout {
		deliverStdout()
	}
	output.Go(func() { deliver(with.Stderr, s.stderr) })

	for receiver := json.NewDecoder(s.control); ; {
		var n notice
		if err := receiver.Decode(&n); err != nil {
			session.Close()
			return nil, err
		}
		switch {
		case n.Reply != nil:
			return n.Reply, nil
		case n.Milestone != "" && with.Reached != nil:
			with.Reached(n.Milestone)
			deliverStdout()
		case n.Attachment != nil && with.Attached != nil:
			with.Attached(*n.Attachment)
		case n.Progress != "" && with.Progress != nil:
			with.Progress(n.Progress)
		case n.Warning != "" && with.Warn != nil:
			with.Warn(n.Warning)
		}
	}
}

func sendEvents(ctx context.Context, sender *json.Encoder, events <-chan Event, over <-chan struct{}) {
	for cancelled := ctx.Done(); ; {
		var event Event
		select {
		case event = <-events:
		case <-cancelled:
			event, cancelled = Event{Cancel: true}, nil
		case <-over:
			return
		}
		if sender.Encode(event) != nil {
			return
		}
	}
}

// watched remembers a failure to write.
type watched struct {
	io.Writer
	err error
}

func (w *watched) Write(p []byte) (n int, _ error) {
	n, w.err = w.Writer.Write(p)
	return n, w.err
}

// deliver reads from to its end, even when to takes no more.
func deliver(to io.Writer, from io.Reader) {
	if to != nil {
		_, _ = io.Copy(to, from)
	}
	_, _ = io.Copy(io.Discard, from)
}
