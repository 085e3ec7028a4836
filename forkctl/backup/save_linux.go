package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

const (
	// lockPatience outlasts the half hour after which restic takes any lock for stale.
	lockPatience = 35 * time.Minute
	// unsettledFor is how long before a clone a write may have begun that the clone has only part of.
	unsettledFor = 10 * time.Second
)

// Source is a mounted clone of an image, which Save may write to.
type Source struct {
	Dir string
	// Cloned is when the cloning began.
	Cloned   time.Time
	Manifest Manifest
	// Parent is the snapshot whose unchanged files are not read again, if any.
	Parent string
}

// Summary is what one backup did.
type Summary struct {
	Snapshot  string `json:"snapshot_id"`
	Bytes     int64  `json:"total_bytes_processed"`
	Added     int64  `json:"data_added"`
	Unchanged int    `json:"files_unmodified"`
}

// Save makes a snapshot. One that lacks a file is not kept.
func (s Store) Save(ctx context.Context, source Source) (summary Summary, err error) {
	if err := markUnsettled(ctx, source.Dir, source.Cloned.Add(-unsettledFor)); err != nil {
		return summary, err
	}
	if source.Manifest.Used, err = used(source.Dir); err != nil {
		return summary, err
	}
	if source.Manifest.Files, err = countFiles(ctx, source.Dir); err != nil {
		return summary, err
	}
	names, err := fs.Glob(os.DirFS(source.Dir), "*")
	if err != nil {
		return summary, err
	}
	manifest, err := source.Manifest.inMemory()
	if err != nil {
		return summary, err
	}
	defer manifest.Close()
	// restic follows a link on the way to a file that it is given, and no other.
	if err := os.Symlink("/proc/self/fd/3", filepath.Join(source.Dir, manifestDir)); err != nil {
		return summary, err
	}
	args := []string{"backup", "--json", "--tag", tags(source.Manifest.Name, source.Manifest.GUID), "--force"}
	if source.Parent != "" {
		args[len(args)-1] = "--parent=" + source.Parent
	}
	args = append(append(args, "--", manifestDir+"/"+manifestFile), slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" })...)

	messages, stdout := io.Pipe()
	var reading sync.WaitGroup
	reading.Go(func() { summary = s.follow(messages) })
	err = s.runLocking(ctx, lockPatience, invocation{args: args, dir: source.Dir, files: []*os.File{manifest}, stdout: stdout})
	stdout.Close()
	reading.Wait()
	switch {
	case errors.Is(err, ErrRestic) && summary.Snapshot != "":
		return summary, errors.Join(err, s.runLocking(ctx, lockPatience, invocation{args: []string{"forget", summary.Snapshot}}))
	case err == nil && summary.Snapshot == "":
		return summary, fmt.Errorf("%w: it named no snapshot", ErrRestic)
	}
	const shortID = 8
	summary.Snapshot = summary.Snapshot[:min(len(summary.Snapshot), shortID)]
	return summary, err
}

func (s Store) follow(messages io.Reader) (summary Summary) {
	for lines := bufio.NewReader(messages); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return summary
		}
		var message struct {
			Summary
			Type  string `json:"message_type"`
			Done  int64  `json:"bytes_done"`
			Total int64  `json:"total_bytes"`
		}
		_ = json.Unmarshal(line, &message) // Any other line is for people.
		if message.Type == "summary" {
			summary = message.Summary
		} else if message.Done > 0 {
			s.report("back up", message.Done, message.Total)
		}
	}
}

func (s Store) report(action string, done, total int64) {
	s.Progress(fmt.Sprintf("%s: %s of %s", action, units.BytesSize(float64(done)), units.BytesSize(float64(max(done, total)))))
}

// markUnsettled gives recently written files a new ctime. A clone of a running
// repo can have a write's timestamp without its data; were that the file's last
// write, every later backup would take the file for unchanged.
func markUnsettled(ctx context.Context, dir string, since time.Time) error {
	return walk(ctx, dir, fs.FileMode.IsRegular, func(path string, stat *unix.Stat_t) error {
		if time.Unix(stat.Ctim.Unix()).Before(since) {
			return nil
		}
		return os.Chtimes(path, time.Time{}, time.Unix(stat.Mtim.Unix()))
	})
}

// walk visits the files of some type in a tree that nobody else can change.
func walk(ctx context.Context, dir string, wanted func(fs.FileMode) bool, visit func(string, *unix.Stat_t) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, unix.ENAMETOOLONG) {
			return fmt.Errorf("restic cannot reach folders nested this deep; remove those beneath %.200s", strings.TrimPrefix(path, dir))
		}
		if err != nil || !wanted(entry.Type()) {
			return errors.Join(err, context.Cause(ctx))
		}
		var stat unix.Stat_t
		if err := unix.Lstat(path, &stat); err != nil {
			return &fs.PathError{Op: "lstat", Path: path, Err: err}
		}
		return visit(path, &stat)
	})
}

func countFiles(ctx context.Context, dir string) (count int, _ error) {
	err := walk(ctx, dir, fs.FileMode.IsRegular, func(path string, _ *unix.Stat_t) error {
		if !strings.HasPrefix(path, filepath.Join(dir, "lost+found")+"/") {
			count++
		}
		return nil
	})
	return count, err
}

// checkWhole refuses what came from a backup that failed part of the way.
func checkWhole(ctx context.Context, dir string, manifest Manifest) error {
	count, err := countFiles(ctx, dir)
	if err == nil && count < manifest.Files {
		err = fmt.Errorf("the snapshot lacks %d of the repo's %d files: name an earlier one with --snapshot", manifest.Files-count, manifest.Files)
	}
	return err
}

func used(mount string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(mount, &stat)
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize, os.NewSyscallError("statfs", err)
}
