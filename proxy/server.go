package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"bulkhead/proxy/buildkit"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/relay"
)

// maxUnidentified is how many connections of one listener may wait to be identified. The rest wait in the kernel, and take no descriptor.
const maxUnidentified = 16

// refusedConnections are those that wait for a request to answer with the refusal, in the whole process.
var refusedConnections = make(chan struct{}, 128)

// Server serves the filtered API on any number of listeners.
type Server struct {
	config Config
	ctx    context.Context
	stop   context.CancelFunc

	buildKit buildkit.Proxy

	mu        sync.Mutex
	listeners []net.Listener
}

// New starts nothing and does not dial.
func New(config Config) *Server {
	config.Log = cmp.Or(config.Log, slog.Default())
	s := &Server{config: config}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until the listener or the server is closed, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	if c := s.config; c.Dial == nil || c.Policy == nil || c.Identify == nil || c.Audit == nil {
		return errors.New("the proxy needs Dial, Policy, Identify and Audit")
	}
	s.mu.Lock()
	s.listeners = append(s.listeners, listener)
	s.mu.Unlock()
	unidentified := make(chan struct{}, maxUnidentified)
	for s.ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if passing, ok := err.(interface{ Temporary() bool }); ok && passing.Temporary() {
			s.config.Log.Warn("accept a connection", "error", err) // Descriptors may be free again soon.
			time.Sleep(100 * time.Millisecond)
			continue
		} else if err != nil {
			return err
		}
		unidentified <- struct{}{}
		go s.serveConn(conn, sync.OnceFunc(func() { <-unidentified }))
	}
	return nil
}

// Close closes the listeners, and cuts every connection and stream without waiting for it.
func (s *Server) Close() error {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range s.listeners {
		listener.Close()
	}
	return nil
}

// connection is a client, with its own connection to the daemon.
type connection struct {
	*Server
	ctx      context.Context
	cut      context.CancelFunc
	caller   Caller
	client   *relay.Client
	upstream *relay.Upstream
}

func (s *Server) watch(c *connection) (stop func(), _ error) {
	if s.config.Watch == nil {
		return func() {}, nil
	}
	return s.config.Watch(c.caller, c.cut)
}

func (s *Server) serveConn(conn net.Conn, identified func()) {
	defer identified()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if panicked := recover(); panicked != nil {
			s.config.Log.Error("serve a connection", "panic", panicked, "stack", string(debug.Stack()))
		}
	}()
	c := &connection{Server: s, ctx: ctx, cut: cancel, upstream: relay.NewUpstream(ctx, s.config.Dial)}
	var unwelcome error
	var allowance *allowance
	c.client = relay.NewClient(conn, func(due time.Time) (func(), error) {
		if unwelcome != nil {
			return nil, unwelcome
		}
		return allowance.reserveLarge(ctx, due)
	})
	c.upstream.Abandoned = c.client.HasLeft
	leave := func() {}
	defer func() { leave() }() // Last, since closing can take a while.
	defer c.client.Close()
	defer c.upstream.Close()

	if c.caller, unwelcome = s.config.Identify(conn); unwelcome != nil {
		unwelcome = refusal.Forbidden("identity", "%v", unwelcome)
	} else if stop, err := s.watch(c); err != nil {
		unwelcome = refusal.Forbidden("frozen", "%v", err)
	} else {
		defer stop()
		allowance, leave, unwelcome = s.config.Limits.admit(c.caller)
	}
	if unwelcome != nil {
		select {
		case refusedConnections <- struct{}{}:
			leave = func() { <-refusedConnections }
		default: // The client may miss a reply that comes before its request.
			(&exchange{connection: c, policy: s.config.Policy()}).fail(unwelcome)
			conn.Close()
			return
		}
	}
	identified()
	for {
		in, err := c.client.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		if unwelcome != nil {
			c.client.EndAfterReply()
		}
		x := exchange{connection: c, in: in, policy: s.config.Policy()}
		if err = cmp.Or(err, unwelcome); err == nil {
			err = allowance.request()
		}
		if err == nil {
			err = x.serve()
		}
		if err != nil {
			x.fail(err)
		}
	}
}
