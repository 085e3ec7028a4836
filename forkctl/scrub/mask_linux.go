package scrub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"bulkhead/internal/fault"
	"bulkhead/internal/text"
	"bulkhead/internal/tree"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
)

// VolumePrefix starts a mask of the form volume:NAME/PATH. Any other is a path in the working folder.
const VolumePrefix = "volume:"

// ErrBadMask means that a mask cannot name files of a repo.
var ErrBadMask = fault.New(fault.Usage, "cannot be masked").
	Try("Give a path in the repo's folder, or volume:NAME/PATH, that passes no symlink out of it; * matches within one name")

// CleanMask returns the one spelling of a mask. It may be a line of a list that was saved on Windows.
func CleanMask(mask string) (string, error) {
	mask = strings.TrimSuffix(text.TrimBOM(mask), "\r")
	name, inVolume := strings.CutPrefix(mask, VolumePrefix)
	if !inVolume {
		name = strings.TrimPrefix(name, plan.WorkingDir+"/")
	}
	// JSON would store other bytes for what is not UTF-8. A ? matches one such byte.
	name = path.Clean(strings.ReplaceAll(string([]rune(name)), string(utf8.RuneError), "?"))
	if _, err := path.Match(name, ""); err != nil || !filepath.IsLocal(name) || name == "." || strings.Contains(name, "**") {
		return "", fmt.Errorf("%q %w", mask, ErrBadMask)
	}
	if inVolume {
		name = VolumePrefix + name
	}
	return name, nil
}

// eachMasked visits the files that a mask names in a mounted image.
func eachMasked(ctx context.Context, image *os.Root, mask string, visit func(tree.Entry) error) error {
	top, dir, at, glob := WorkingDir, ".", plan.WorkingDir, mask
	if rest, inVolume := strings.CutPrefix(mask, VolumePrefix); inVolume {
		volume, name, _ := strings.Cut(rest, "/")
		top, dir, at, glob = DataDir, dataroot.VolumePath(volume), "", path.Clean(name)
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

// applyMasks calls eachMasked for a list of masks. It refuses a mask that matches a hook file under any name, or a
// script that a hook uses. If that file were emptied, a fork would open without its fork hook having done its work.
func applyMasks(ctx context.Context, image *os.Root, masks []string, visit func(mask string, file tree.Entry) error) error {
	if len(masks) == 0 {
		return nil
	}
	scripts, err := hookScripts(ctx, image)
	if err != nil {
		return err
	}
	for _, mask := range masks {
		err = errors.Join(err, eachMasked(ctx, image, mask, func(file tree.Entry) (err error) {
			name, isUsed := scripts[file.Ino]
			if !isUsed && len(scripts) > 0 && !strings.HasPrefix(mask, VolumePrefix) {
				name = file.Path
				if isUsed, err = definesFork(file); err != nil {
					return err
				}
			}
			if isUsed && file.Size > 0 {
				return fmt.Errorf("it would empty the hook file %q, and fork() would not do its work; mask other files one by one. Forks get stand-ins for the credentials in that one", name)
			}
			return visit(mask, file)
		}))
	}
	return err
}

// CountMasked returns how many files each mask names in a mounted image.
func CountMasked(ctx context.Context, image *os.Root, masks []string) (map[string]int, error) {
	counts := map[string]int{}
	return counts, applyMasks(ctx, image, masks, func(mask string, _ tree.Entry) error { counts[mask]++; return nil })
}

// EmptyMasked empties the files rather than remove them: that reaches their other hard links,
// and Docker would put a folder in place of a bound file that is missing.
func EmptyMasked(ctx context.Context, image *os.Root, masks []string) (emptied bool, _ error) {
	err := applyMasks(ctx, image, masks, func(_ string, file tree.Entry) error {
		emptied = emptied || file.Size > 0
		return file.Empty()
	})
	return emptied, err
}
