package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"bulkhead/forkctl"
	"bulkhead/policy"
)

// policies are the presets, each with the operator's files from ROOT/policy.
type policies struct {
	repo, fork, grand, grandContainer, egress *policy.Policy
}

func loadPolicies(ctx context.Context, root string, settings config, counted metrics) (*policies, error) {
	paths := []string{filepath.Join(root, "policy")}
	if _, err := os.Lstat(paths[0]); errors.Is(err, fs.ErrNotExist) {
		paths = nil
	}
	var p policies
	for _, wanted := range []struct {
		into        **policy.Policy
		pkg, preset string
	}{
		{&p.repo, policy.Repo, "repo"},
		{&p.egress, policy.Egress, "egress"},
		{&p.fork, policy.Docker, settings.Policy.ForkPreset},
		{&p.grand, policy.Docker, settings.Policy.GrandPreset},
		{&p.grandContainer, policy.Docker, settings.Policy.GrandContainerPreset},
	} {
		loaded, err := policy.Load(ctx, policy.Source{Package: wanted.pkg, Preset: wanted.preset, Paths: paths, Observe: counted.observer(wanted.preset)})
		if err != nil {
			return nil, err
		}
		*wanted.into = loaded
	}
	return &p, nil
}

func (p *policies) forDoor(door forkctl.Door) *policy.Policy {
	switch {
	case !door.Repo.Record().Kind.IsGrand():
		return p.fork
	case door.Caller != nil && door.Caller.Via == forkctl.ViaContainer:
		return p.grandContainer
	default:
		return p.grand
	}
}
