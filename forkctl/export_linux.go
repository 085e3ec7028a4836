package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
	"bulkhead/isolate/dataroot"
)

// errStillServing refuses an export that would miss later writes.
var errStillServing = fault.New(fault.Failed, "is up, so an export would not have its last writes").
	Try("Take it down first", "bulkhead", "repo", "down", "--name", fault.Repo)

// ExportOptions say what goes with the working folder.
type ExportOptions struct{ Docker, Secrets bool }

// Exported is what an export has beside the working folder. Secrets are the keys, whether or not their values go.
type Exported struct {
	seed.Inventory
	Secrets []string
}

// Transfer moves a stack into and out of a repo.
type Transfer struct{ repo *Repo }

// Export writes a repo that is down to w as a stream of package seed. With a nil w it only lists the contents.
func (t *Transfer) Export(ctx context.Context, job *Job, w io.Writer, options ExportOptions) (contents Exported, _ error) {
	r := t.repo
	err := r.operate(ctx, job, func(ctx context.Context) (err error) {
		if record := r.Record(); r.Cell.Running() != nil || record.Unprepared || !record.Desired.IsDown() && len(record.Resume) > 0 {
			return fmt.Errorf("%s %w", r.Name(), errStillServing)
		}
		state, err := r.Secrets.Load()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.Cell.Stop(context.WithoutCancel(ctx))) }()
		cell, err := r.reconcile(ctx, job, lifecycle.Dockerd)
		if err != nil {
			return err
		}
		secrets := state.Exportable()
		contents.Secrets = slices.Sorted(maps.Keys(secrets))
		for _, key := range slices.Sorted(maps.Keys(state.Secrets)) {
			if _, goes := secrets[key]; !goes && !state.Secrets[key].ForAgent {
				job.Warnf("%s is only for the gateway, so the export has its reference and no value", key)
			}
		}
		if contents.Inventory, err = seed.TakeInventory(ctx, cell.Docker.Client); err != nil || w == nil {
			return err
		}
		stream := seed.NewWriter(w)
		for key, secret := range secrets {
			if options.Secrets {
				err = cmp.Or(err, stream.Secret(key, secret))
			}
		}
		origin, originErr := r.image.Origin()
		if err = cmp.Or(err, originErr, stream.Origin(seed.Origin{Aliases: origin.Aliases})); err == nil {
			err = job.Step("copy the folder", func() error { return stream.Folder(ctx, r.image.Path(image.WorkingDir)) })
		}
		if err == nil && options.Docker {
			err = job.Step("copy the volumes and images", func() error { return t.exportDocker(ctx, cell.Docker.Client, stream, contents.Inventory) })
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

func (t *Transfer) exportDocker(ctx context.Context, docker *client.Client, stream *seed.Writer, inventory seed.Inventory) error {
	for _, v := range inventory.Volumes {
		err := t.repo.image.WithDataRoot(func(data *dataroot.DataRoot) error {
			volume, err := data.OpenVolume(v.Name)
			if err != nil {
				return err
			}
			defer volume.Close()
			dir, err := volume.Open(".")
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

// OldContainersStartCommand returns the command that restarts the containers which a move stopped, or "" once the repo has been up.
func (t *Transfer) OldContainersStartCommand() string {
	if origin, _ := t.repo.image.Origin(); origin.Stopped != nil && t.repo.record.IsGrand() { // It is only a hint.
		return origin.Stopped.StartCommand()
	}
	return ""
}

// ForgetOldContainers is for a repo that has come up, after which the old containers' data is out of date.
func (t *Transfer) ForgetOldContainers() error {
	r := t.repo
	_, err := r.image.IfMounted(func(*os.Root) error {
		origin, err := r.image.Origin()
		if origin.Stopped == nil {
			return err
		}
		origin.Stopped = nil
		return r.image.SetOrigin(origin)
	})
	return err
}
