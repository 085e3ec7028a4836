package daemon

import (
	"context"
	"maps"
	"slices"

	"bulkhead/internal/api"
)

func (d *daemon) policyStatus(_ context.Context, _ *request, params api.PolicyStatusParams) (api.PolicyInForce, error) {
	status, presets := d.policies.keeper.Status(), d.policies.settings.Policy
	result := api.PolicyInForce{Loaded: status.Loaded}
	if status.Bundle != nil {
		result.Bundle = &status.Bundle.Revision
	}
	if status.Failure != nil {
		result.Failure = status.Failure.Error()
	}
	names := []string{params.Repo}
	if params.Repo == "" {
		names = slices.Sorted(maps.Keys(*d.policies.sets.Load()))
	}
	for _, name := range names {
		set := d.policies.of(name)
		result.Scopes = append(result.Scopes, api.PolicyScope{Repo: name, Folders: append([]string{}, set.folders...), Policies: []api.LoadedPolicy{
			{Judges: "commands", Preset: "repo", Hash: set.repo.Hash()},
			{Judges: "egress", Preset: "egress", Hash: set.egress.Hash()},
			{Judges: "Docker in forks", Preset: presets.ForkPreset, Hash: set.fork.Hash()},
			{Judges: "Docker in grands", Preset: presets.GrandPreset, Hash: set.grand.Hash()},
			{Judges: "Docker for grands' containers", Preset: presets.GrandContainerPreset, Hash: set.grandContainer.Hash()},
		}})
	}
	return result, nil
}
