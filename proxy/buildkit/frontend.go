package buildkit

import (
	"context"
	"slices"
	"sync/atomic"

	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
)

const (
	dockerfileFrontend = "dockerfile.v0"
	imageFrontend      = "gateway.v0" // It runs the image that the option "source" names.
)

// isDockerfile reports whether the compiler can stand in for a frontend: the daemon's own, or a release of Docker's.
func isDockerfile(frontend string, options map[string]string) bool {
	if frontend != imageFrontend {
		return frontend == dockerfileFrontend
	}
	image, err := request.ParseImage(options["source"])
	return err == nil && image.Registry == "docker.io" && slices.Contains([]string{"docker/dockerfile", "docker/dockerfile-upstream"}, image.Repository)
}

// job is what the compiler is told of a Dockerfile.
type job struct {
	Options  map[string]string
	Session  string
	Evaluate bool
}

// runFrontend compiles a Dockerfile. The compiler gets no more trust than the client: its calls go to the same handlers.
func (c *call) runFrontend(solve *gateway.SolveRequest) (*gateway.Result, error) {
	c.request = c.request.withOptions(solve.FrontendOpt)
	if c.request.Build.Frontend = solve.Frontend; solve.Frontend == imageFrontend {
		c.request.Build.Frontend = solve.FrontendOpt["source"]
	}
	if err := c.build.guard.Judge(c.request); err != nil {
		return nil, err
	}
	if !isDockerfile(solve.Frontend, solve.FrontendOpt) || c.compiling {
		return nil, refusal.Forbidden("frontend", "the frontend %.300q would read images and run steps that the proxy cannot see", c.request.Build.Frontend).
			WithHint("use # syntax=docker/dockerfile:1 or none, or build in a repo whose policy has no rule about images")
	}
	if err := c.quota.compiling.Acquire(c.ctx, 1); err != nil {
		return nil, err
	}
	defer c.quota.compiling.Release(1)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	compiler, conn, err := c.proxy.compilers.start(c.Key, job{solve.FrontendOpt, c.build.session, solve.Evaluate})
	if err != nil {
		return nil, err
	}
	var returned atomic.Pointer[gateway.ReturnRequest]
	serve(ctx, conn, maxClientMessage, func(method string, stream grpc.ServerStream) error {
		inner := c.newCall(method, stream)
		inner.ctx, inner.build, inner.request, inner.compiling = c.build.addressed(inner.ctx), c.build, c.request, true
		switch method {
		case gateway.LLBBridge_Inputs_FullMethodName:
			return stream.SendMsg(&gateway.InputsResponse{Definitions: solve.FrontendInputs})
		case gateway.LLBBridge_Return_FullMethodName:
			return inner.run(takes(func(_ *call, request *gateway.ReturnRequest) error {
				returned.Store(request)
				cancel()
				return nil
			}))
		}
		return inner.run(c.gatewayHandler(method))
	})
	last := returned.Load()
	if last != nil && last.Error == nil {
		go c.proxy.compilers.keep(c.Key, compiler)
		return last.Result, nil
	}
	failure := compiler.end() // After an error, parts of the job may still be running.
	if last != nil {
		return nil, status.ErrorProto(last.Error)
	}
	return nil, overLimit("the Dockerfile's compiler ended with no result (%v); its limits are %d MiB of memory, %d s of processor time and %d MiB for the graph",
		failure, compilerMemory>>20, compilerSeconds, maxClientMessage>>20)
}
