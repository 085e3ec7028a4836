package daemon

import (
	"context"
	"math"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

func forwardDocker(ctx context.Context, r *request, _ api.Named) (api.None, error) {
	dial, endpoint, err := r.repo.Docker.OpenEndpoint(r.job.Caller)
	if err != nil {
		return api.None{}, err
	}
	defer endpoint.Close()
	return api.None{}, r.ServeTunnel(ctx, r.repo.Cell.Descriptors("tunnels"), dial)
}

func tunnel(ctx context.Context, r *request, p api.TunnelParams) (api.None, error) {
	if p.Port < 1 || p.Port > math.MaxUint16 {
		return api.None{}, fault.Errorf(fault.Usage, "%d is not a port", p.Port).Try("See the repo's ports", "bulkhead", "repo", "status", "--name", p.Name)
	}
	dial, err := r.repo.Entry.OpenPort(ctx, r.job, uint16(p.Port))
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, r.ServeTunnel(ctx, r.repo.Cell.Descriptors("tunnels"), dial)
}
