package dryrun

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"bulkhead/proxy/route"
	"bulkhead/proxy/tenant"
)

// project is what matters here of `docker compose config`.
type project struct {
	Services          map[string]struct{ Build, Provider, Models json.RawMessage }
	Networks, Volumes map[string]resource
}

type resource struct {
	Name     string
	External bool
}

// Compose judges the networks, volumes and containers that the files would create. It calls warn for what it cannot judge.
func (s Simulator) Compose(ctx context.Context, files []string, warn func(string)) ([]Verdict, error) {
	compose := []string{"compose", "--progress", "quiet"}
	for _, file := range files {
		compose = append(compose, "--file", file)
	}
	text, err := docker(ctx, os.DevNull, slices.Concat(compose, []string{"config", "--format", "json"})...)
	if err != nil {
		return nil, err
	}
	var p project
	if err := json.Unmarshal(text, &p); err != nil {
		return nil, fmt.Errorf("read the output of docker compose config: %w", err)
	}
	for name, service := range p.Services {
		if service.Provider != nil || service.Models != nil {
			return nil, fmt.Errorf("compose would run a program for the provider or models of the service %s; leave them out", name)
		}
		if service.Build != nil {
			warn("the build of the service " + name + " is not judged")
		}
	}
	daemon := newFakeDaemon()
	for kind, resources := range map[route.Resource]map[string]resource{route.Network: p.Networks, route.Volume: p.Volumes} {
		for _, r := range resources {
			if r.External {
				daemon.add(kind, r.Name, map[string]string{tenant.OwnerLabel: s.Caller.Tenant})
			}
		}
	}
	return s.run(ctx, daemon, nil, append(compose, "create", "--no-build", "--pull", "never"))
}
