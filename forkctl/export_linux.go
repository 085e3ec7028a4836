package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
)

// ErrStillServing refuses an export that would miss later writes.
var ErrStillServing = fault.New(fault.Failed, "is up, so an export would not have its last writes").
	Try("Take it down first", "bulkhead", "repo", "down", "--name", fault.Repo)

// ExportOptions say what goes with the working folder.
type ExportOptions struct{ Docker, Secrets bool }

// Exported is what an export has beside the working folder. Secrets are the keys, whether or not their values go.
type Exported struct {
	seed.Inventory
	Secrets []string
}

// Export writes a repo that is down to w as a stream of package seed. With a nil w it only lists the contents.
func (r *Repo) Export(ctx context.Context, job *Job, w io.Writer, options ExportOptions) (contents Exported, _ error) {
	err := r.operate(ctx, job, func(ctx context.Context) (err error) {
		if err := r.whole(); err != nil {
			return err
		}
		if record := r.Record(); r.running() != nil || record.Unprepared || !record.Wish.IsDown() && len(record.Resume) > 0 {
			return fmt.Errorf("%s %w", r.name, ErrStillServing)
		}
		state, err := r.Secrets()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.stop(context.WithoutCancel(ctx))) }()
		l, err := r.boot(ctx, job)
		if err != nil {
			return err
		}
		contents.Secrets = slices.Sorted(maps.Keys(state.Modes()))
		if contents.Inventory, err = seed.TakeInventory(ctx, l.stack.Client); err != nil || w == nil {
			return err
		}
		stream := seed.NewWriter(w)
		for key, secret := range state.Secrets {
			if options.Secrets {
				err = cmp.Or(err, stream.Secret(key, secret))
			}
		}
		origin, originErr := r.readOrigin()
		if err = cmp.Or(err, originErr, stream.Origin(seed.Origin{Aliases: origin.Aliases})); err == nil {
			err = job.step("copy the folder", func() error { return stream.Folder(ctx, r.inImage(workingDir)) })
		}
		if err == nil && options.Docker {
			err = job.step("copy the volumes and images", func() error { return r.exportDocker(ctx, l.stack.Client, stream, contents.Inventory) })
		}
		if err != nil {
			return err
		}
		for _, warning := range stream.Warnings() {
			job.Warn(warning)
		}
		return stream.Close()
	})
	return contents, err
}

func (r *Repo) exportDocker(ctx context.Context, docker *client.Client, stream *seed.Writer, inventory seed.Inventory) error {
	for _, v := range inventory.Volumes {
		err := withRoot(r.inImage(dataDir), func(data *os.Root) error { // The cell may have put a symlink on the way.
			dir, err := data.Open(filepath.Join("volumes", v.Name, "_data") + "/.")
			if err != nil {
				return err
			}
			defer dir.Close()
			return stream.LocalVolume(ctx, v, fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
		})
		if err != nil {
			return fmt.Errorf("copy volume %q: %w", v.Name, err)
		}
	}
	err := stream.SavedImages(ctx, docker, inventory.Images, nil)
	for _, n := range inventory.Networks {
		err = cmp.Or(err, stream.Network(n))
	}
	for _, placeholder := range inventory.Placeholders {
		err = cmp.Or(err, stream.Placeholder(placeholder))
	}
	return err
}
