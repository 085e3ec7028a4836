package buildkit

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

const (
	maxHeaders        = 32 << 10
	maxSessionHeaders = 1 << 20 // The daemon's calls carry the patterns of .dockerignore.
)

// frame is a message that is not decoded. Sending it gives its buffers away.
type frame struct{ data mem.BufferSlice }

// codec passes frames without copying them, and encodes other messages as usual.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if f, ok := v.(*frame); ok {
		return f.data, nil
	}
	data, err := proto.Marshal(v.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	if f, ok := v.(*frame); ok {
		data.Ref()
		f.data = data
		return nil
	}
	return proto.Unmarshal(data.Materialize(), v.(proto.Message))
}

// watchedConn reports that gRPC has given a connection up.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// dial makes a client on an open connection, and calls lost when that ends.
func dial(conn net.Conn, lost func(), maxMessage int, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	var used atomic.Bool
	client, err := grpc.NewClient("passthrough:///localhost", append(options,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return watchedConn{conn, lost}, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0), grpc.WithDisableRetry(),
		grpc.WithMaxHeaderListSize(maxHeaders),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessage)),
	)...)
	if err == nil {
		client.Connect()
	}
	return client, err
}

// serve handles the calls on conn until it or ctx ends, and returns when all of them have.
func serve(ctx context.Context, conn net.Conn, maxMessage int, handle func(string, grpc.ServerStream) error, options ...grpc.ServerOption) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return handle(method, stream)
		}),
		grpc.ForceServerCodecV2(codec{}), grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxConcurrentStreams(2 * maxCalls), // At this limit a client would wait for ever, so the other comes first.
		grpc.MaxHeaderListSize(maxHeaders), grpc.WaitForHandlers(true),
	}, options...)...)
	_ = server.Serve(&oneConn{conn: watchedConn{conn, cancel}, done: ctx.Done()}) // It fails when ctx ends.
	conn.Close()
	server.Stop()
}

// oneConn is a listener that has a single connection to give.
type oneConn struct {
	conn net.Conn
	once sync.Once
	done <-chan struct{}
}

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if l.once.Do(func() { conn = l.conn }); conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }

var bothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// relay repeats a call on another connection, message by message in both directions.
func relay(ctx context.Context, from grpc.ServerStream, to *grpc.ClientConn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	upstream, err := to.NewStream(ctx, bothWays, method)
	if err != nil {
		return err
	}
	go func() {
		for {
			var message frame
			if err := from.RecvMsg(&message); errors.Is(err, io.EOF) {
				_ = upstream.CloseSend() // It cannot fail.
				return
			} else if err != nil {
				cancel()
				return
			}
			if upstream.SendMsg(&message) != nil { // The reason shows on the receiving side.
				return
			}
		}
	}()
	return eachReply(upstream, func(message *frame) error { return from.SendMsg(message) })
}

// eachReply reads a stream to its end.
func eachReply[T any](stream grpc.ClientStream, use func(*T) error) error {
	for {
		message := new(T)
		if err := stream.RecvMsg(message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := use(message); err != nil {
			return err
		}
	}
}
