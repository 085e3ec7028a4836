package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxListed is the folder size at which listing takes as long as looking up every letter case of FileNames.
const maxListed = 256 << 10

// Find returns the hook files of a working folder and of its subfolders from A to Z, as in
// ./Bulkheadfile and ./db/bulkheadfile. It reads names alone. The sandbox cannot do this: it
// would miss the file in a folder that is closed to it, and so leave a fork unscrubbed.
func Find(ctx context.Context, dir string) (files []string, _ error) {
	top, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	folders, err := subfolders(top)
	if err != nil {
		return nil, err
	}
	for _, folder := range append([]string{"."}, folders...) {
		name, err := findIn(top, folder)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, fmt.Errorf("look for a hook file in %q: %w", folder, err)
		}
		if name != "" {
			files = append(files, folder+"/"+name)
		}
		if len(files) > MaxFiles {
			return nil, fmt.Errorf("more than %d folders have a hook file", MaxFiles)
		}
	}
	return files, nil
}

// subfolders leaves out hidden ones and symlinks.
func subfolders(top *os.File) (folders []string, _ error) {
	for {
		entries, err := top.ReadDir(4096)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() && entry.Name()[0] != '.' {
				folders = append(folders, "./"+entry.Name())
			}
		}
	}
	slices.SortFunc(folders, func(a, b string) int {
		return cmp.Or(strings.Compare(strings.ToUpper(a), strings.ToUpper(b)), strings.Compare(a, b))
	})
	return folders, nil
}

// findIn reads a bounded part of a folder, though that may have a million uploads.
func findIn(top *os.File, name string) (string, error) {
	fd, err := unix.Openat(int(top.Fd()), name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) { // It was removed meanwhile.
		return "", nil
	} else if err != nil {
		return "", err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	info, err := folder.Stat()
	if err != nil {
		return "", err
	}
	var names []string
	if info.Size() <= maxListed {
		names, err = folder.Readdirnames(0)
	} else {
		names, err = spellingsIn(fd)
	}
	if err != nil {
		return "", err
	}
	for _, hook := range FileNames {
		found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !Spells(name, hook) })
		if slices.Sort(found); len(found) > 1 {
			return "", fmt.Errorf("it has both %s and %s; keep one", found[0], found[1])
		} else if len(found) == 1 {
			return found[0], nil
		}
	}
	return "", nil
}

// spellingsIn looks up many names concurrently, because in a new fork each lookup may wait for the disk.
func spellingsIn(folder int) ([]string, error) {
	const askers = 16
	var found [askers][]string
	var errs [askers]error
	var all sync.WaitGroup
	for asker := range askers {
		all.Go(func() {
			for _, hook := range FileNames {
				for flipped := asker; flipped < 1<<len(hook); flipped += askers {
					name := flipCase(hook, flipped)
					if err := unix.Fstatat(folder, name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW); err == nil {
						found[asker] = append(found[asker], name)
					} else if !errors.Is(err, fs.ErrNotExist) {
						errs[asker] = err
					}
				}
			}
		})
	}
	all.Wait()
	return slices.Concat(found[:]...), cmp.Or(errs[:]...)
}

// flipCase has a bit in letters for each that is to change.
func flipCase(word string, letters int) string {
	flipped := []byte(word)
	for i := range flipped {
		flipped[i] ^= byte(letters>>i&1) * ('a' - 'A')
	}
	return string(flipped)
}
