package buildkit

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	control "github.com/moby/buildkit/api/services/control"
	"github.com/moby/buildkit/client/buildid"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"bulkhead/proxy/refusal"
)

// startTimeout is how long before a build's Solve, or after its end, the build's other calls may arrive.
const startTimeout = 30 * time.Second

// build is the state that the calls about one build share. A client sends them concurrently, so any may arrive first.
type build struct {
	id    string
	users int // under the connection's lock

	starting sync.Once
	judged   chan struct{} // closed once the fields below are set
	refused  error
	ctx      context.Context // ends with the build's Solve
	guard    Guard
	request  Request
	session  string // as the daemon knows it
	inputs   map[string]*pb.Definition

	droppedCaches atomic.Bool

	// results maps the digests of the latest results to those in the rebuilt graphs, for warnings.
	results *lru.Cache[string, string]
}

// addressed returns the context for a gateway call to the daemon.
func (b *build) addressed(ctx context.Context) context.Context {
	return buildid.AppendToOutgoingContext(ctx, b.id)
}

// use returns the build with the client's id, whether or not it has started.
func (c *connection) use(clientID string) (_ *build, done func(), _ error) {
	id, err := c.namespace.id(clientID)
	if err != nil {
		return nil, nil, err
	} else if id == "" {
		return nil, nil, refusal.Malformed("the call names no build")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.builds[id]
	if b == nil {
		if len(c.builds) >= maxBuilds {
			return nil, nil, overLimit("this connection is over the limit of %d builds in %s", maxBuilds, startTimeout)
		}
		b = &build{id: id, judged: make(chan struct{})}
		b.results, _ = lru.New[string, string](32) // Only a size below 1 fails.
		c.builds[id] = b
	}
	b.users++
	return b, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if b.users--; b.users == 0 {
			b.request, b.inputs = Request{}, nil // They no longer count against the caller's quota.
			time.AfterFunc(startTimeout, func() { c.forget(b) })
		}
	}, nil
}

func (c *connection) forget(b *build) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.users == 0 && c.builds[b.id] == b {
		delete(c.builds, b.id)
	}
}

// startBuild is the control API's Solve, which lasts as long as the build.
func (c *call) startBuild(solve *control.SolveRequest) error {
	b, done, err := c.use(solve.Ref)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	// The daemon always waits for a gateway client. If the caller is not one, the proxy plays that role.
	own := &gateway.SolveRequest{
		Definition: solve.Definition, Frontend: solve.Frontend, FrontendOpt: maps.Clone(solve.FrontendAttrs), FrontendInputs: solve.FrontendInputs,
	}
	b.starting.Do(func() {
		defer close(b.judged)
		b.refused = status.Error(codes.Internal, "bulkhead failed to judge the build") // This stands after a panic.
		b.ctx, b.guard, b.inputs, c.build = ctx, c.NewGuard(ctx), solve.FrontendInputs, b
		b.refused = c.explained(c.judgeBuild(solve))
	})
	if c.build == nil {
		return refusal.Malformed("a build with the id %q has already been started", solve.Ref)
	}
	defer b.guard.Close()
	if b.refused != nil {
		return b.refused
	}
	if own.Definition != nil || own.Frontend != "" {
		for _, cache := range solve.GetCache().GetImports() {
			own.CacheImports = append(own.CacheImports, &gateway.CacheOptionsEntry{Type: cache.Type, Attrs: cache.Attrs})
		}
		return c.drive(own, solve)
	}
	return c.forward(solve)
}

// drive forwards a build, and acts as its gateway client.
func (c *call) drive(own *gateway.SolveRequest, solve *control.SolveRequest) error {
	stream, err := c.send(solve)
	if err != nil {
		return err
	}
	inner := &call{connection: c.connection, ctx: c.build.addressed(c.ctx), build: c.build, request: c.build.request}
	returned := &gateway.ReturnRequest{}
	if returned.Result, err = inner.resultOf(own); err == nil {
		returned.Result, err = labelled(returned.Result, c.Labels)
	}
	if err != nil {
		returned = &gateway.ReturnRequest{Error: status.Convert(inner.explained(err)).Proto()}
	}
	// NotFound, or in older daemons Unknown, means that the daemon has turned the build down, and will say why.
	_, err = gateway.NewLLBBridgeClient(c.daemon).Return(inner.ctx, returned)
	if code := status.Code(err); err != nil && code != codes.NotFound && code != codes.Unknown {
		return err
	}
	return eachReply(stream, func(reply *frame) error { return c.stream.SendMsg(reply) })
}

// inBuild runs a gateway handler once the build that the call's metadata names has been allowed.
func inBuild(handle handler) handler {
	if handle == nil {
		return nil
	}
	return func(c *call) error {
		b, done, err := c.use(buildid.FromIncomingContext(c.ctx))
		if err != nil {
			return err
		}
		defer done()
		select {
		case <-b.judged:
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-time.After(startTimeout):
			return status.Error(codes.NotFound, "no such build on this connection")
		}
		if b.refused != nil {
			return b.refused
		} else if b.ctx.Err() != nil {
			return status.Error(codes.NotFound, "the build has ended")
		}
		c.ctx, c.build, c.request = b.addressed(c.ctx), b, b.request
		return handle(c)
	}
}

// status follows a running build, or replays one from the history. For a refused build, which the
// daemon would wait for, it ends at once.
func (c *call) status(request *control.StatusRequest) error {
	b, done, err := c.use(request.Ref)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-b.judged:
			if b.refused != nil {
				cancel(errRefused)
			}
		case <-ctx.Done():
		}
	}()
	inner := *c
	inner.ctx, request.Ref = ctx, b.id
	switch err := inner.forward(request); {
	case errors.Is(context.Cause(ctx), errRefused):
		return nil
	case err != nil || !b.droppedCaches.Load():
		return err
	}
	// Old daemons have no warnings, and every client shows a step.
	const warning = "WARNING: bulkhead left out --cache-from, which it cannot verify; the daemon's own cache was used [build-cache]"
	now := timestamppb.Now()
	return c.stream.SendMsg(&control.StatusResponse{
		Vertexes: []*control.Vertex{{Digest: digest.FromString(warning).String(), Name: warning, Started: now, Completed: now}},
	})
}

var errRefused = errors.New("the build was refused")
