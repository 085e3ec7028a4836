package buildkit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"bulkhead/proxy/refusal"
)

// connection is one /grpc. A build's calls must all come over the connection that started it.
type connection struct {
	Client
	proxy     *Proxy
	namespace namespace
	quota     *quota
	daemon    *grpc.ClientConn

	mu     sync.Mutex
	builds map[string]*build // by the id that the daemon knows
}

// ServeControl serves BuildKit's control and gateway APIs on fromClient, until either connection or ctx ends.
func (p *Proxy) ServeControl(ctx context.Context, client Client, fromClient, toDaemon net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	daemon, err := dial(toDaemon, cancel, maxDaemonMessage)
	if err != nil {
		return err
	}
	defer daemon.Close()
	c := &connection{
		Client: client, proxy: p, namespace: namespaceOf(client.Tenant), quota: p.quotaOf(client.Key),
		daemon: daemon, builds: map[string]*build{},
	}
	serve(ctx, fromClient, maxClientMessage, func(method string, stream grpc.ServerStream) error {
		return c.newCall(method, stream).run(c.handlerOf(method))
	}, grpc.StaticStreamWindowSize(128<<10))
	return nil
}

// call is one gRPC call, from the client or from the Dockerfile compiler.
type call struct {
	*connection
	ctx    context.Context
	method string
	stream grpc.ServerStream
	held   int64 // of the caller's quota

	// These are set once the call is known to be part of a build.
	build     *build
	request   Request
	compiling bool // whether the call is the compiler's
}

type handler func(*call) error

func (c *connection) newCall(method string, stream grpc.ServerStream) *call {
	return &call{connection: c, ctx: stream.Context(), method: method, stream: stream}
}

func (c *call) run(handle handler) (err error) {
	defer func() {
		c.quota.held.Release(c.held)
		if panicked := recover(); panicked != nil {
			slog.Error("serve a call to BuildKit", "method", c.method, "panic", panicked, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "bulkhead failed to judge the call")
		}
	}()
	if handle == nil {
		return unknownMethod(c.Explain, c.method)
	}
	if !c.quota.calls.TryAcquire(1) {
		return c.explained(overLimit("you have reached the limit of %d calls to BuildKit at once", maxCalls).WithHint("run fewer builds at once"))
	}
	defer c.quota.calls.Release(1)
	return c.explained(handle(c))
}

func unknownMethod(explain func(error) string, method string) error {
	refused := refusal.Forbidden("unknown-method", "the call %.200q is not one that the proxy can judge", method).
		WithHint("use docker build, buildx build or bake, or compose build, without the option that needs it")
	return status.Error(codes.Unimplemented, explain(refused))
}

// explained turns an error into a gRPC status. An error that already is a status is returned unchanged.
func (c *call) explained(err error) error {
	switch _, isStatus := status.FromError(err); {
	case isStatus:
		return err
	case c.ctx.Err() != nil && errors.Is(err, c.ctx.Err()):
		return status.FromContextError(c.ctx.Err()).Err()
	case c.build != nil:
		return status.Error(codes.PermissionDenied, c.build.guard.Explain(err))
	}
	return status.Error(codes.PermissionDenied, c.Explain(err))
}

// receive decodes the call's one request.
func (c *call) receive(into proto.Message) error {
	if err := c.quota.receiving.Acquire(c.ctx, 1); err != nil {
		return err
	}
	defer c.quota.receiving.Release(1)
	var message frame
	if err := c.stream.RecvMsg(&message); status.Code(err) == codes.ResourceExhausted {
		return overLimit("a message is over the limit of %d MiB", maxClientMessage>>20) // gRPC has told the client.
	} else if err != nil {
		return fmt.Errorf("receive the request: %w", err)
	}
	defer message.data.Free()
	size := int64(message.data.Len())
	if !c.quota.held.TryAcquire(size) {
		return overLimit("your unanswered requests are over the limit of %d MiB", maxHeld>>20).WithHint("run fewer builds at once")
	}
	c.held += size
	return new(decoder).decode(message.data.Materialize(), into)
}

// message is a pointer to a generated type.
type message[T any] interface {
	*T
	proto.Message
}

// takes makes a handler of a function of the decoded request.
func takes[T any, P message[T]](handle func(*call, P) error) handler {
	return func(c *call) error {
		request := P(new(T))
		if err := c.receive(request); err != nil {
			return err
		}
		return handle(c, request)
	}
}

// rebuilt handles a request that has nothing to judge.
func rebuilt[T any, P message[T]]() handler {
	return takes(func(c *call, request P) error { return c.forward(request) })
}

// forward sends the daemon the request, and the client each reply.
func (c *call) forward(request proto.Message) error {
	stream, err := c.send(request)
	if err != nil {
		return err
	}
	return eachReply(stream, func(reply *frame) error { return c.stream.SendMsg(reply) })
}

func (c *call) send(request proto.Message) (grpc.ClientStream, error) {
	stream, err := c.daemon.NewStream(c.ctx, &grpc.StreamDesc{ServerStreams: true}, c.method)
	if err == nil {
		err = stream.SendMsg(request)
	}
	return stream, err
}
