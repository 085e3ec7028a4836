package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
)

const reportInterval = 2 * time.Second

// Restore fills a new, mounted image with a snapshot's files, all of those that
// its manifest counts. It returns how many device nodes it left out.
func (s Store) Restore(ctx context.Context, snapshot Snapshot, dir string, manifest Manifest) (devices int, _ error) {
	args, err := s.restoreArgs(ctx, snapshot, dir, "--exclude", "/"+manifestDir, "--exclude", "/"+grantsDir)
	if err != nil {
		return 0, err
	}
	done := make(chan error)
	go func() { done <- s.run(ctx, invocation{args: args}) }()
	for {
		select {
		case err := <-done:
			if err != nil {
				return 0, err
			}
			return accept(ctx, dir, manifest)
		case <-time.After(reportInterval):
			if now, err := used(dir); err == nil {
				s.report("restore", now, manifest.Used)
			}
		}
	}
}

func (s Store) restoreArgs(ctx context.Context, snapshot Snapshot, dir string, filters ...string) ([]string, error) {
	help, err := s.output(ctx, "restore", "--help")
	args := append([]string{"restore", "--no-lock", "--target", dir, snapshot.ID}, filters...)
	if bytes.Contains(help, []byte("--sparse")) { // Since restic 0.15.
		args = append(args, "--sparse")
	}
	return args, err
}

// Size returns the size of all files in a snapshot.
func (s Store) Size(ctx context.Context, snapshot Snapshot) (int64, error) {
	var stats struct {
		Total int64 `json:"total_size"`
	}
	text, err := s.output(ctx, "stats", "--no-lock", "--json", "--mode", "restore-size", snapshot.ID)
	if err == nil {
		err = json.Unmarshal(text, &stats)
	}
	return stats.Total, err
}
