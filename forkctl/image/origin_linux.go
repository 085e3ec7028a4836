package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/durable"
	"bulkhead/internal/pathutil"
	"bulkhead/isolate"
	"bulkhead/isolate/plan"
)

// Origin returns where the mounted image's folder came from. It travels with forks, checkpoints and backups.
func (i *Image) Origin() (origin seed.Origin, _ error) {
	content, err := os.ReadFile(i.Path(originFile))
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

// SetOrigin needs the image mounted.
func (i *Image) SetOrigin(origin seed.Origin) error {
	content, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return durable.WriteFile(i.Path(originFile), content, 0o600)
}

// Aliases returns the paths that stand for ones in /repo, as compose in a sandbox spells them.
func (i *Image) Aliases() (seed.Aliases, error) {
	origin, err := i.Origin()
	aliases, grants := seed.Aliases{}, i.record.Get().Grants
	for from, to := range origin.Aliases {
		if rest, inHome := strings.CutPrefix(from, "~/"); inHome {
			from = path.Join(plan.Home, rest)
		}
		granted := slices.ContainsFunc(grants, func(g isolate.Grant) bool { return pathutil.Within(g.Path, from) })
		if to = path.Clean(to); !granted && pathutil.Within(to, plan.WorkingDir) && !pathutil.Within(from, plan.WorkingDir) {
			aliases[from] = to
		}
	}
	return aliases, err
}
