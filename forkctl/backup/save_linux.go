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
	"sync"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"bulkhead/isolate"
)

const (
	// lockTimeout is longer than the half hour after which restic treats any lock as stale.
	lockTimeout = 35 * time.Minute
	// unsettledFor is how long before a clone a write may have begun and still be only partly in the clone.
	unsettledFor = 10 * time.Second
)

// Source is a mounted clone of an image, which Save may write to.
type Source struct {
	Dir string
	// Cloned is when the cloning began.
	Cloned   time.Time
	Manifest Manifest
	// Grants are saved too, as they are while they are read. Save mounts them in Dir; see UnmountGrants.
	Grants []isolate.Grant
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
	if source.Manifest.Files, source.Manifest.Folds, err = prepare(ctx, source.Dir, source.Cloned.Add(-unsettledFor)); err != nil {
		return summary, err
	}
	if source.Manifest.Used, err = used(source.Dir); err != nil {
		return summary, err
	}
	if err := mountGrants(source.Dir, source.Grants); err != nil {
		return summary, err
	}
	names, err := fs.Glob(os.DirFS(source.Dir), "*")
	if err != nil {
		return summary, err
	}
	for _, grant := range source.Grants {
		source.Manifest.SavedGrants = append(source.Manifest.SavedGrants, grant.Path)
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
	args = append(append(args, "--", manifestDir+"/"+manifestFile), slices.DeleteFunc(names, func(name string) bool { return name == lostAndFound })...)

	messages, stdout := io.Pipe()
	var reading sync.WaitGroup
	reading.Go(func() { summary = s.follow(messages) })
	unread := &readErrors{dir: source.Dir, began: source.Cloned}
	err = s.runLocking(ctx, lockTimeout, invocation{args: args, dir: source.Dir, files: []*os.File{manifest}, stdout: stdout, stderr: unread})
	if errors.Is(err, errIncomplete) && unread.onlyVanished() {
		err = nil
	}
	stdout.Close()
	reading.Wait()
	switch {
	case errors.Is(err, ErrRestic) && summary.Snapshot != "":
		return summary, errors.Join(err, s.runLocking(ctx, lockTimeout, invocation{args: []string{"forget", summary.Snapshot}}))
	case err == nil && summary.Snapshot == "":
		return summary, fmt.Errorf("%w: it named no snapshot", ErrRestic)
	}
	summary.Snapshot = shortID(summary.Snapshot)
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

func used(mount string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(mount, &stat)
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize, os.NewSyscallError("statfs", err)
}
