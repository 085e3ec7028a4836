package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/policy"
	"bulkhead/policy/rollout"
)

// policySet is the presets, each with the operator's folders for the host or for one repo.
type policySet struct {
	folders                                   []string
	repo, fork, grand, grandContainer, egress *policy.Policy
}

// policySets has the host's set under "", and one for each folder in ROOT/repo-policy under its name.
type policySets map[string]*policySet

// policies are those in force.
type policies struct {
	hostFolder, reposFolder string
	settings                config
	counted                 metrics
	keeper                  *rollout.Keeper
	sets                    atomic.Pointer[policySets]
}

func loadPolicies(ctx context.Context, root string, settings config, counted metrics) (_ *policies, err error) {
	p := &policies{
		hostFolder: filepath.Join(root, "policy"), reposFolder: filepath.Join(root, "repo-policy"),
		settings: settings, counted: counted,
	}
	kept := rollout.Config{
		Paths: []string{p.hostFolder, p.reposFolder}, OPAConfig: ifPresent(filepath.Join(root, "opa.yaml")), Load: p.load, Log: slog.Default(),
	}
	p.keeper, err = rollout.Start(ctx, kept)
	return p, err
}

func (p *policies) load(ctx context.Context, update rollout.Update) error {
	folders, err := p.findFolders()
	if err != nil {
		return err
	}
	if old := p.sets.Load(); old != nil && !update.Asked {
		for name, set := range *old {
			if len(set.folders) > 0 && folders[name] == "" {
				return fmt.Errorf("%s has gone; to do without its rules, send the daemon SIGHUP (systemctl reload bulkhead)", set.folders[len(set.folders)-1])
			}
		}
	}
	sets := policySets{}
	for name := range folders {
		set := &policySet{}
		for _, ancestor := range lineage(name) {
			if folder := folders[ancestor]; folder != "" {
				set.folders = append(set.folders, folder)
			}
		}
		if err := p.compile(ctx, update, set); err != nil {
			return err
		}
		sets[name] = set
	}
	p.sets.Store(&sets)
	return nil
}

// ifPresent is "" only for what is known not to be there.
func ifPresent(path string) string {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// findFolders has the keys of policySets. The host's folder is "" if there is none.
func (p *policies) findFolders() (map[string]string, error) {
	folders := map[string]string{"": ifPresent(p.hostFolder)}
	if ifPresent(p.reposFolder) == "" {
		return folders, nil
	}
	entries, err := os.ReadDir(p.reposFolder)
	for _, entry := range entries {
		path := filepath.Join(p.reposFolder, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.Type().IsRegular() || entry.Name() != strings.ToLower(entry.Name()):
			return nil, fmt.Errorf("%s would bind no repo; put rules in a folder that has a repo's name", path)
		default:
			folders[entry.Name()] = path
		}
	}
	return folders, err
}

func (p *policies) compile(ctx context.Context, update rollout.Update, set *policySet) error {
	var paths []string
	for _, folder := range set.folders { // In a plain path, OPA takes what precedes a colon for a place in data.
		absolute, err := filepath.Abs(folder)
		if err != nil {
			return err
		}
		paths = append(paths, (&url.URL{Scheme: "file", Path: absolute}).String())
	}
	presets := p.settings.Policy
	for _, wanted := range []struct {
		into        **policy.Policy
		pkg, preset string
	}{
		{&set.repo, policy.Repo, "repo"},
		{&set.egress, policy.Egress, "egress"},
		{&set.fork, policy.Docker, presets.ForkPreset},
		{&set.grand, policy.Docker, presets.GrandPreset},
		{&set.grandContainer, policy.Docker, presets.GrandContainerPreset},
	} {
		loaded, err := update.Load(ctx, policy.Source{
			Package: wanted.pkg, Preset: wanted.preset, Paths: paths, MayBeEmpty: true, Observe: p.counted.observer(wanted.preset),
		})
		if err != nil {
			return err
		}
		*wanted.into = loaded
	}
	return nil
}

// lineage is "" for the host, then the names of a repo's ancestors, then its own.
// A fork's name begins with its parent's, so this holds whether or not they still exist.
func lineage(repo string) []string {
	names := []string{""}
	for i, letter := range repo {
		if letter == ':' {
			names = append(names, repo[:i])
		}
	}
	return slices.Compact(append(names, repo))
}

// of returns the set that binds a repo, or with "" the host's.
func (p *policies) of(repo string) (nearest *policySet) {
	sets := *p.sets.Load()
	for _, name := range lineage(repo) {
		nearest = cmp.Or(sets[name], nearest)
	}
	return nearest
}

func (p *policies) forEndpoint(endpoint forkctl.DockerEndpoint) *policy.Policy {
	record := endpoint.Repo.Record()
	switch set := p.of(record.Name); {
	case !record.Kind.IsProduction():
		return set.fork
	case endpoint.Caller != nil && endpoint.Caller.Via == running.ViaContainer:
		return set.grandContainer
	default:
		return set.grand
	}
}
