package buildkit

import (
	"strings"

	control "github.com/moby/buildkit/api/services/control"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	gatewayService = "/moby.buildkit.v1.frontend.LLBBridge/"
	contentService = "/containerd.services.content.v1.Content/"
)

// handlerOf returns nil for a method that the client may not call.
func (c *connection) handlerOf(method string) handler {
	if strings.HasPrefix(method, gatewayService) {
		return inBuild(c.gatewayHandler(method))
	}
	switch method {
	case control.Control_Solve_FullMethodName:
		return takes((*call).startBuild)
	case control.Control_Status_FullMethodName:
		return takes((*call).status)
	case control.Control_Session_FullMethodName:
		return (*call).nestedSession
	case control.Control_ListWorkers_FullMethodName:
		return rebuilt[control.ListWorkersRequest]()
	case control.Control_Info_FullMethodName:
		return rebuilt[control.InfoRequest]()
	case control.Control_ListenBuildHistory_FullMethodName:
		return takes((*call).listHistory)
	case control.Control_UpdateBuildHistory_FullMethodName:
		return takes((*call).updateHistory)
	case "/opentelemetry.proto.collector.trace.v1.TraceService/Export": // Each buildx sends its traces, and needs nothing of them.
		return answerEmpty
	// The cache has no owners, so none of it is a tenant's to see or to prune.
	case control.Control_DiskUsage_FullMethodName:
		return c.either(answerEmpty, rebuilt[control.DiskUsageRequest]())
	case control.Control_Prune_FullMethodName:
		return c.either(func(*call) error { return nil }, rebuilt[control.PruneRequest]())
	case contentService + "Info", contentService + "Read":
		return c.either(nil, relayed)
	}
	return nil
}

func (c *connection) gatewayHandler(method string) handler {
	switch method {
	case gateway.LLBBridge_Solve_FullMethodName:
		return takes((*call).solve)
	case gateway.LLBBridge_ResolveImageConfig_FullMethodName:
		return takes((*call).resolveImageConfig)
	case gateway.LLBBridge_ResolveSourceMeta_FullMethodName:
		return takes((*call).resolveSourceMeta)
	case gateway.LLBBridge_Return_FullMethodName:
		return takes((*call).returnResult)
	case gateway.LLBBridge_Warn_FullMethodName:
		return takes((*call).warn)
	case gateway.LLBBridge_Inputs_FullMethodName:
		return func(c *call) error { return c.stream.SendMsg(&gateway.InputsResponse{Definitions: c.build.inputs}) }
	case gateway.LLBBridge_Ping_FullMethodName:
		return rebuilt[gateway.PingRequest]()
	// The daemon looks these results up among the build's own.
	case gateway.LLBBridge_ReadFile_FullMethodName:
		return rebuilt[gateway.ReadFileRequest]()
	case gateway.LLBBridge_ReadDir_FullMethodName:
		return rebuilt[gateway.ReadDirRequest]()
	case gateway.LLBBridge_StatFile_FullMethodName:
		return rebuilt[gateway.StatFileRequest]()
	case gateway.LLBBridge_Evaluate_FullMethodName:
		return rebuilt[gateway.EvaluateRequest]()
	// A debugger's container reads no new image, and is no step that a policy could judge.
	case gateway.LLBBridge_NewContainer_FullMethodName, gateway.LLBBridge_ReleaseContainer_FullMethodName,
		gateway.LLBBridge_ExecProcess_FullMethodName, gateway.LLBBridge_ReadFileContainer_FullMethodName,
		gateway.LLBBridge_ReadDirContainer_FullMethodName, gateway.LLBBridge_StatFileContainer_FullMethodName:
		return c.either(nil, relayed)
	}
	return nil
}

func (c *connection) either(forTenant, forOthers handler) handler {
	if c.Tenant != "" {
		return forTenant
	}
	return forOthers
}

func answerEmpty(c *call) error { return c.stream.SendMsg(&emptypb.Empty{}) }

func relayed(c *call) error { return relay(c.ctx, c.stream, c.daemon, c.method) }
