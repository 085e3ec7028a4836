package forkctl

import (
	"context"

	"github.com/moby/moby/api/types/container"

	"bulkhead/isolate/network"
)

// State returns "running", "stopped", or the operation that is under way.
func (r *Repo) State() string {
	switch intent := r.Record().Intent; {
	case intent != "":
		return string(intent)
	case r.running() != nil:
		return "running"
	default:
		return "stopped"
	}
}

// Ports returns where the repo's published ports are on the host.
func (r *Repo) Ports() []network.Mapping {
	if l := r.running(); l != nil {
		return *l.mappings.Load()
	}
	return nil
}

// Containers lists the containers of a running repo, and starts nothing.
func (r *Repo) Containers(ctx context.Context) ([]container.Summary, error) {
	l := r.running()
	if l == nil || !l.isOpen() {
		return nil, nil
	}
	_ = l.publish(ctx) // So that Ports is as fresh; it shows the failures.
	ctx, cancel := context.WithTimeout(ctx, queryLimit)
	defer cancel()
	return l.stack.List(ctx, true)
}
