package forkctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/durable"
	"bulkhead/isolate"
	"bulkhead/isolate/plan"
)

// These are at the top of an image, so the origin travels with forks, checkpoints and backups.
const (
	originFile = "origin.json"
	stagingDir = "staging"
)

// readOrigin needs the image mounted.
func (r *Repo) readOrigin() (origin seed.Origin, _ error) {
	content, err := os.ReadFile(r.inImage(originFile))
	if errors.Is(err, fs.ErrNotExist) {
		return origin, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &origin)
	}
	if err != nil {
		return origin, fmt.Errorf("read the image's %s: %w", originFile, err)
	}
	return origin, nil
}

func (r *Repo) writeOrigin(origin seed.Origin) error {
	content, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return durable.WriteFile(r.inImage(originFile), content, 0o600)
}

// aliases returns the paths that stand for ones in /repo, as compose in a sandbox spells them.
func (r *Repo) aliases() (seed.Aliases, error) {
	origin, err := r.readOrigin()
	aliases, grants := seed.Aliases{}, r.Record().Grants
	for from, to := range origin.Aliases {
		if rest, inHome := strings.CutPrefix(from, "~/"); inHome {
			from = path.Join(plan.Home, rest)
		}
		granted := slices.ContainsFunc(grants, func(g isolate.Grant) bool { return isolate.Beneath(g.Path, from) })
		if to = path.Clean(to); !granted && isolate.Beneath(to, plan.WorkingDir) && !isolate.Beneath(from, plan.WorkingDir) {
			aliases[from] = to
		}
	}
	return aliases, err
}

// resolveAliased follows a bind's source through aliases and symlinks, either of which may lead to the other.
func (r *Repo) resolveAliased(cell *isolate.Cell, source string) (string, error) {
	aliases, err := r.aliases()
	for range len(aliases) + 1 {
		if err == nil {
			source, err = cell.ResolveBind(aliases.Apply(source))
		}
		if aliases.Apply(source) == source {
			break
		}
	}
	return source, err
}

// linkAliases lets compose find env files and build contexts by their aliases.
func (r *Repo) linkAliases(spec *isolate.SandboxSpec) error {
	aliases, err := r.aliases()
	links := map[string]string{}
	maps.Copy(links, spec.Links)
	for _, from := range slices.Sorted(maps.Keys(aliases)) {
		overlaps := func(link string) bool { return isolate.Beneath(from, link) || isolate.Beneath(link, from) }
		if seed.CanLink(from) && !slices.ContainsFunc(slices.Collect(maps.Keys(links)), overlaps) {
			links[from] = aliases[from]
		}
	}
	spec.Links = links
	return err
}

// WayBack returns the command that restarts the containers which a move stopped, or "" once the repo has been up.
func (r *Repo) WayBack() string {
	if origin, _ := r.readOrigin(); origin.Stopped != nil && r.Record().Kind.IsGrand() { // It is only a hint.
		return origin.Stopped.StartCommand()
	}
	return ""
}

// ForgetWayBack is for a repo that has come up, after which the old containers' data is out of date.
func (r *Repo) ForgetWayBack() error {
	r.image.RLock()
	defer r.image.RUnlock()
	origin, err := r.readOrigin()
	if origin.Stopped == nil {
		return err
	}
	origin.Stopped = nil
	return r.writeOrigin(origin)
}

// openStaging makes the folder for what a move copies ahead.
func (r *Repo) openStaging() (*os.File, error) {
	if err := os.Mkdir(r.inImage(stagingDir), 0o700); err != nil {
		return nil, err
	}
	return os.Open(r.inImage(stagingDir))
}
