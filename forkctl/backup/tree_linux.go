package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lostAndFound = "lost+found"
	// maxFolderPath leaves room for the image's mount point and one more name within the kernel's path limit of 4,096
	// bytes. restic opens each file by its full path.
	maxFolderPath = 3072
)

// foldName is where, at the top of a backup, the folder of that index in Manifest.Folds is.
func foldName(index int) string { return "deep." + strconv.Itoa(index) }

// prepare readies a clone for restic, in one walk, and counts its regular files.
//
// It gives a new ctime to the files that were written since the given time. A clone of a running repo can have a
// write's timestamp without its data. If that was the file's last write, every later backup would treat the file as
// unchanged.
//
// It moves each folder that lies too deep to the top, and returns where they were.
func prepare(ctx context.Context, dir string, since time.Time) (files int, folds [][]byte, _ error) {
	visit := func(name string, entry fs.DirEntry) error {
		if name == lostAndFound {
			return fs.SkipDir
		}
		if entry.IsDir() && len(name) > maxFolderPath {
			if err := move(dir, name, foldName(len(folds))); err != nil {
				return err
			}
			folds = append(folds, []byte(name))
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		files++
		path := filepath.Join(dir, name)
		var stat unix.Stat_t
		if err := unix.Lstat(path, &stat); err != nil {
			return &fs.PathError{Op: "lstat", Path: path, Err: err}
		}
		if time.Unix(stat.Ctim.Unix()).Before(since) {
			return nil
		}
		return os.Chtimes(path, time.Time{}, time.Unix(stat.Mtim.Unix()))
	}
	err := walk(ctx, dir, ".", visit)
	for i := 0; err == nil && i < len(folds); i++ {
		err = walk(ctx, dir, foldName(i), visit)
	}
	return files, folds, err
}

// accept turns what restic has restored into an image, unless a file is missing. It removes whatever root can restore
// but no cell could have made, because the top of an image is trusted and a device node in a data-root would work.
func accept(ctx context.Context, dir string, manifest Manifest) (devices int, _ error) {
	files := 0
	err := walk(ctx, dir, ".", func(name string, entry fs.DirEntry) error {
		switch {
		case entry.IsDir():
		case entry.Type().IsRegular():
			if !strings.HasPrefix(name, lostAndFound+"/") {
				files++
			}
		case filepath.Dir(name) == ".":
			return fmt.Errorf("the backup is not of a Bulkhead image: its %q is neither a folder nor a file", name)
		case entry.Type()&fs.ModeDevice != 0 && !isWhiteout(filepath.Join(dir, name)):
			devices++
			return os.Remove(filepath.Join(dir, name))
		}
		return nil
	})
	if err == nil && files < manifest.Files {
		err = fmt.Errorf("the snapshot lacks %d of the repo's %d files: name an earlier one with --snapshot", manifest.Files-files, manifest.Files)
	}
	for i, name := range slices.Backward(manifest.Folds) { // A later one may belong in an earlier one.
		if err == nil {
			err = move(dir, foldName(i), string(name))
		}
	}
	return devices, err
}

func isWhiteout(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

// move renames within dir, and leaves the times of both parents as they were.
func move(dir, from, to string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	left, leftErr := root.Stat(filepath.Dir(from))
	entered, err := root.Stat(filepath.Dir(to))
	if err = errors.Join(leftErr, err); err == nil {
		err = root.Rename(from, to)
	}
	if err != nil {
		return fmt.Errorf("move a deep folder: %.300w", err)
	}
	return errors.Join(root.Chtimes(filepath.Dir(from), time.Time{}, left.ModTime()), root.Chtimes(filepath.Dir(to), time.Time{}, entered.ModTime()))
}

// walk visits what is beneath start, by its name within dir, in a tree that nobody else can change.
func walk(ctx context.Context, dir, start string, visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(filepath.Join(dir, start), func(path string, entry fs.DirEntry, err error) error {
		name, relErr := filepath.Rel(dir, path)
		if err := errors.Join(err, relErr, context.Cause(ctx)); err != nil {
			return err
		}
		return visit(name, entry)
	})
}
