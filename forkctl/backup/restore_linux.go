package backup

import (
	"bytes"
	"context"
	"time"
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
