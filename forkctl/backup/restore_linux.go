package backup

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const reportInterval = 2 * time.Second

// Restore fills a new, mounted image with a snapshot's files, all of those that
// its manifest counts. It returns how many device nodes it left out.
func (s Store) Restore(ctx context.Context, snapshot Snapshot, dir string, manifest Manifest) (devices int, _ error) {
	help, err := s.output(ctx, "restore", "--help")
	if err != nil {
		return 0, err
	}
	args := []string{"restore", "--no-lock", "--target", dir, "--exclude", "/" + manifestDir, snapshot.ID}
	if bytes.Contains(help, []byte("--sparse")) { // Since restic 0.15.
		args = append(args, "--sparse")
	}
	done := make(chan error)
	go func() { done <- s.run(ctx, invocation{args: args}) }()
	for {
		select {
		case err := <-done:
			if err == nil {
				err = checkWhole(ctx, dir, manifest)
			}
			if err != nil {
				return 0, err
			}
			return disarm(ctx, dir)
		case <-time.After(reportInterval):
			if now, err := used(dir); err == nil {
				s.report("restore", now, manifest.Used)
			}
		}
	}
}

// disarm takes out what root can restore and no cell could have made: the top
// of an image is trusted, and a device node in a data-root would work.
func disarm(ctx context.Context, dir string) (devices int, _ error) {
	top, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	for _, entry := range top {
		if !entry.IsDir() && !entry.Type().IsRegular() {
			return 0, fmt.Errorf("the backup is not of a Bulkhead image: its %q is neither a folder nor a file", entry.Name())
		}
	}
	err = walk(ctx, dir, func(mode fs.FileMode) bool { return mode&fs.ModeDevice != 0 }, func(path string, stat *unix.Stat_t) error {
		if isWhiteout := stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0; isWhiteout {
			return nil
		}
		devices++
		return os.Remove(path)
	})
	return devices, err
}
