package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
)

const (
	requestLimit     = 10 * time.Second
	maxMessageBytes  = 1 << 20
	maxQueuedNotices = 4096
	largeReplyLimit  = 5 * time.Minute
	// closeTimeout is how long a client that has stopped reading can delay the end of a call.
	closeTimeout = 5 * time.Second
)

// ErrCancelled is the cause of a call's context when its client cancels or leaves.
var ErrCancelled = errors.New("cancelled")

// Call is the daemon's end of one call.
type Call struct {
	Request
	Claims         []caller.Claim
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Events are dropped if nobody takes them.
	Events <-chan Event

	// notices are queued, so that a client that has stopped reading holds up no operation.
	notices chan notice
	// gone is closed with the connection.
	gone <-chan struct{}
}

// Progress tells the client which step has begun.
func (c *Call) Progress(step string) { c.offer(notice{Progress: step}) }

// Warn tells the client of something that does not fail the call.
func (c *Call) Warn(message string) { c.offer(notice{Warning: message}) }

// Reach tells the client of a milestone.
func (c *Call) Reach(milestone Milestone) { c.send(notice{Milestone: milestone}) }

// Announce tells the client which session it has.
func (c *Call) Announce(attachment Attachment) { c.send(notice{Attachment: &attachment}) }

// HasLeft tells the end of a lost client's input from a real one.
func (c *Call) HasLeft() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

// offer drops what is only for people once the queue is half full, so that send need not wait.
func (c *Call) offer(n notice) {
	if len(c.notices) < maxQueuedNotices/2 {
		c.send(n)
	}
}

func (c *Call) send(n notice) {
	select {
	case c.notices <- n:
	case <-c.gone:
	}
}

// deliver writes notices up to the reply.
func (c *Call) deliver(to io.Writer) {
	for sender := json.NewEncoder(to); ; {
		select {
		case n := <-c.notices:
			if sender.Encode(n) != nil || n.Reply != nil {
				return
			}
		case <-c.gone:
			return
		}
	}
}

// Serve answers the one call on conn, and closes conn.
func Serve(ctx context.Context, conn net.Conn, signs caller.Signs, handle func(context.Context, *Call) (any, *fault.Error)) error {
	defer conn.Close()
	tooSlow := time.AfterFunc(requestLimit, func() { conn.Close() })
	claims, rest, err := ReadClaims(conn, signs)
	if err != nil {
		return err
	}
	session, err := yamux.Server(duplex{&withoutPings{Reader: rest}, conn, func() { conn.Close() }}, sessionConfig())
	if err != nil {
		return err
	}
	defer session.Close()
	var s streams
	if err := s.establish(session.Accept); err != nil {
		return err
	}
	events := make(chan Event, 16)
	call := &Call{Claims: claims, Stdin: s.stdin, Stdout: s.stdout, Stderr: s.stderr, Events: events, notices: make(chan notice, maxQueuedNotices), gone: session.CloseChan()}
	go call.deliver(s.control)
	allowance := &io.LimitedReader{R: s.control, N: maxMessageBytes}
	receiver := json.NewDecoder(allowance)
	if err := receiver.Decode(&call.Request); err != nil {
		return err
	}
	tooSlow.Stop()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		defer cancel(ErrCancelled)
		for {
			var event Event
			allowance.N = maxMessageBytes
			if receiver.Decode(&event) != nil || event.Cancel {
				return
			}
			select {
			case events <- event:
			default:
			}
		}
	}()
	context.AfterFunc(ctx, func() {
		_ = s.stdin.SetDeadline(time.Now())
		_ = errors.Join(s.stdout.SetDeadline(time.Now().Add(closeTimeout)), s.stderr.SetDeadline(time.Now().Add(closeTimeout)))
	})

	answer := answer(ctx, call, handle)
	// The client hangs up once it has read everything. Only a client whose call was served may take longer.
	hangUpSoon := func() { time.AfterFunc(closeTimeout, func() { conn.Close() }) }
	if answer.Error != nil {
		hangUpSoon()
	} else if len(answer.Data) > maxMessageBytes { // It is not held in memory for ever.
		defer time.AfterFunc(largeReplyLimit, func() { conn.Close() }).Stop()
	}
	defer context.AfterFunc(ctx, hangUpSoon)()
	s.stdout.Close()
	s.stderr.Close()
	call.send(notice{Reply: answer})
	<-session.CloseChan()
	return nil
}

func answer(ctx context.Context, call *Call, handle func(context.Context, *Call) (any, *fault.Error)) *reply {
	if call.Version != Version {
		return &reply{Error: fault.Errorf(fault.Unsupported, "this command speaks version %d of the control protocol, and the daemon version %d", call.Version, Version).
			Try("Restart the daemon, which stops no container", "systemctl", "restart", "bulkhead")}
	}
	result, failure := handle(ctx, call)
	if failure != nil {
		return &reply{Error: failure}
	}
	data, err := json.Marshal(result)
	if err != nil {
		return &reply{Error: fault.Explain(err, "")}
	}
	return &reply{Data: data}
}
