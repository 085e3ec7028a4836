package buildkit

import (
	"fmt"

	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"

	"bulkhead/proxy/refusal"
)

// solve is the gateway's Solve, which takes a graph or names a frontend.
func (c *call) solve(request *gateway.SolveRequest) error {
	result, err := c.resultOf(request)
	if err != nil {
		return err
	}
	return c.stream.SendMsg(&gateway.SolveResponse{Result: result})
}

func (c *call) resultOf(request *gateway.SolveRequest) (*gateway.Result, error) {
	if request.Final {
		return nil, unjudgeable("the client returns its result in a form from before 2018")
	}
	if err := checkSourcePolicies(request.SourcePolicies...); err != nil {
		return nil, err
	}
	if request.Frontend == "" {
		return c.solveGraph(request)
	}
	if request.Definition != nil {
		return nil, refusal.Malformed("the request has both a graph and a frontend")
	}
	return c.runFrontend(request)
}

func (c *call) solveGraph(request *gateway.SolveRequest) (*gateway.Result, error) {
	rebuilt := &gateway.SolveRequest{
		CacheImports: request.CacheImports, SourcePolicies: request.SourcePolicies, Evaluate: request.Evaluate,
		AllowResultReturn: true, AllowResultArrayRef: true,
	}
	if len(request.CacheImports) > maxNames {
		return nil, overLimit("the build is over the limit of %d tags and caches", maxNames)
	} else if len(request.CacheImports) > 0 {
		c.request.Build.CacheImports = cachesOf(request.CacheImports)
	}
	if err := c.judgeWithCaches(); err != nil {
		return nil, err
	}
	if len(c.request.Build.CacheImports) == 0 {
		rebuilt.CacheImports = nil
	}
	if err := c.judgeCacheImages(cachesOf(rebuilt.CacheImports)); err != nil {
		return nil, err
	}
	if request.Definition != nil {
		var err error
		if rebuilt.Definition, err = c.judgeGraph(request.Definition); err != nil {
			return nil, err
		}
	}
	solved, err := gateway.NewLLBBridgeClient(c.daemon).Solve(c.ctx, rebuilt)
	// A graph that is built on this result is then judged as its author wrote it.
	if ref := solved.GetResult().GetRef(); ref != nil && ref.Def != nil {
		ref.Def = request.Definition
	}
	return solved.GetResult(), err
}

// judgeGraph returns the definition for the daemon.
func (c *call) judgeGraph(definition *pb.Definition) (*pb.Definition, error) {
	g, err := decodeGraph(definition)
	if err != nil {
		return nil, err
	}
	if err := c.judgeSteps(g); err != nil {
		return nil, err
	}
	for _, op := range g.ops {
		if file := op.GetFile(); file != nil {
			c.namespace.confineFile(file)
		}
		if source := op.GetSource(); source != nil {
			if op.Platform, err = c.judgeSource(source, op.Platform); err != nil {
				return nil, err
			}
		}
	}
	rebuilt, renamed, err := g.encode()
	if err == nil && len(g.ops) > 1 {
		last := g.digests[len(g.ops)-2] // The very last op only points at it.
		c.build.results.Add(last, renamed[last])
	}
	return rebuilt, err
}

// judgeSteps asks once for each kind of step.
func (c *call) judgeSteps(g *graph) error {
	judged := map[string]bool{}
	for _, op := range g.ops {
		exec := op.GetExec()
		if exec == nil {
			continue
		}
		s, err := stepOf(exec)
		if err != nil {
			return err
		}
		if key := fmt.Sprintf("%#v", s); !judged[key] {
			if err := c.build.guard.Judge(c.request.withStep(s)); err != nil {
				return err
			}
			judged[key] = true
		}
		c.namespace.confineStep(exec)
	}
	return nil
}

// warn points a warning at the Dockerfile's op under its new digest, or the client would not show it.
func (c *call) warn(request *gateway.WarnRequest) error {
	if renamed, ok := c.build.results.Get(request.Digest); ok {
		request.Digest = renamed
	}
	return c.forward(request)
}
