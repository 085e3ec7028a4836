package forkctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"bulkhead/forkctl/dataroot"
	"bulkhead/isolate/plan"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/tree"
)

// volumePrefix starts a mask of the form volume:NAME/PATH. Any other is a path in the working folder.
const volumePrefix = "volume:"

// ErrBadMask means that a mask cannot name files of a repo.
var ErrBadMask = errors.New("cannot be masked")

// CleanMask returns the one spelling of a mask. It may be a line of a list that was saved on Windows.
func CleanMask(mask string) (string, error) {
	mask = strings.TrimSuffix(strings.TrimPrefix(mask, "\uFEFF"), "\r")
	name, inVolume := strings.CutPrefix(mask, volumePrefix)
	if !inVolume {
		name = strings.TrimPrefix(name, plan.WorkingDir+"/")
	}
	// JSON would store other bytes for what is not UTF-8. A ? matches one such byte.
	name = path.Clean(strings.ReplaceAll(string([]rune(name)), string(utf8.RuneError), "?"))
	if _, err := path.Match(name, ""); err != nil || !filepath.IsLocal(name) || name == "." || strings.Contains(name, "**") {
		return "", fmt.Errorf("%q %w", mask, ErrBadMask)
	}
	if inVolume {
		name = volumePrefix + name
	}
	return name, nil
}

// eachMasked visits the files that a mask names in a mounted image.
func eachMasked(ctx context.Context, image *os.Root, mask string, visit func(tree.Entry) error) error {
	top, dir, at, glob := workingDir, ".", plan.WorkingDir, mask
	if rest, inVolume := strings.CutPrefix(mask, volumePrefix); inVolume {
		volume, name, _ := strings.Cut(rest, "/")
		top, dir, at, glob = dataDir, path.Join("volumes", volume, "_data"), "", path.Clean(name)
	}
	outer, err := image.OpenRoot(top)
	if err != nil {
		return err
	}
	defer outer.Close()
	root, err := outer.OpenRoot(dir + "/.") // Without the dot, a FIFO would block.
	if err != nil {
		return tree.Present(err)
	}
	defer root.Close()
	if err := (tree.Tree{Root: root, At: at}).Match(ctx, glob, visit); err != nil {
		return fmt.Errorf("%q %w: %w", mask, ErrBadMask, err)
	}
	return nil
}

// applyMasks is eachMasked for a list. It refuses a mask that reaches a hook file by any
// name: with that emptied, a fork would open although its fork hook has not run.
func applyMasks(ctx context.Context, image *os.Root, masks []string, visit func(mask string, file tree.Entry) error) error {
	hookFiles, err := hookFilesByInode(ctx, image)
	if err != nil {
		return err
	}
	for _, mask := range masks {
		err = errors.Join(err, eachMasked(ctx, image, mask, func(file tree.Entry) error {
			if name, isHook := hookFiles[file.Ino]; isHook && file.Size > 0 {
				return fmt.Errorf("it would empty the hook file %q, and fork() would not run; mask other files one by one, and keep credentials out of that one", name)
			}
			return visit(mask, file)
		}))
	}
	return err
}

// CountMasked returns how many files each mask names at present.
func (r *Repo) CountMasked(ctx context.Context, masks []string) (counts map[string]int, err error) {
	counts = map[string]int{}
	if len(masks) == 0 {
		return counts, nil
	}
	return counts, r.readImage(ctx, func(image *os.Root) error {
		return applyMasks(ctx, image, masks, func(mask string, _ tree.Entry) error { counts[mask]++; return nil })
	})
}

// ChangeSecretSettings edits what is sealed beside the values.
func (r *Repo) ChangeSecretSettings(ctx context.Context, job *Job, edit func(*secretsfs.State) error) error {
	return r.operate(ctx, job, func(context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		return r.m.secrets.Update(r.guid, edit)
	})
}

// scrubOrders are those from when the fork was made, with what its ancestors have masked since.
func (r *Repo) scrubOrders() (secretsfs.Scrub, error) {
	state, err := r.Secrets()
	orders := state.Scrub
	for child := r; err == nil && child.Record().Unprepared; {
		parent, findErr := r.m.Find(child.Record().Parent)
		if findErr != nil || parent.guid != child.Record().ParentGUID {
			break
		}
		state, err = parent.Secrets()
		orders.Masks, orders.KeepLogs, child = slices.Concat(orders.Masks, state.Masks), orders.KeepLogs && state.KeepLogs, parent
	}
	return orders, err
}

// scrubSecrets takes from a new fork what may hold production's secrets.
// Masked files are emptied, not removed: that reaches their other hard links,
// and Docker would put a folder in place of a bound file that is missing.
func (r *Repo) scrubSecrets(ctx context.Context) error {
	orders, err := r.scrubOrders()
	if err != nil {
		return err
	}
	err = r.withDataRoot(func(root *dataroot.DataRoot) error {
		if orders.KeepLogs {
			return root.DropRuntimeRecords()
		}
		return errors.Join(root.DropRuntimeRecords(), root.DropOutput())
	})
	if err != nil || len(orders.Masks) == 0 {
		return err
	}
	return r.readImage(ctx, func(image *os.Root) error {
		if err := applyMasks(ctx, image, orders.Masks, func(_ string, file tree.Entry) error { return file.Empty() }); err != nil {
			return err
		}
		return r.trim()
	})
}

// maskAtOnce keeps masked files out of the image of a fork that is not started.
func (r *Repo) maskAtOnce(ctx context.Context) error {
	if orders, err := r.scrubOrders(); err != nil || len(orders.Masks) == 0 {
		return err
	}
	if err := r.mount(ctx); err != nil {
		return err
	}
	return r.scrubSecrets(ctx)
}
