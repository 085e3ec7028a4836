package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/retention"
	"bulkhead/forkctl/running"
	"bulkhead/internal/fault"
	"bulkhead/internal/reference"
	"bulkhead/internal/transcript"
	"bulkhead/isolate/dataroot"
	"bulkhead/proxy"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/lift"
)

// This file has what the proxy calls around each Docker request. None of it waits
// for the repo's opLock in an open cell, since the request may come from a hook that holds it.

// mayDestroy are the Docker calls that can destroy data without saying so.
var mayDestroy = []string{"ContainerCreate", "ContainerExec", "ContainerAttach", "ContainerAttachWebsocket", "ContainerDelete", "ContainerPrune", "PutContainerArchive"}

// teardown are the calls that come between the removals of one `compose down -v` or `system prune`.
var teardown = []string{
	"ContainerStop", "ContainerKill", "ContainerDelete", "ContainerPrune",
	"NetworkDisconnect", "NetworkDelete", "NetworkPrune", "ImageDelete", "ImagePrune", "BuildPrune",
}

// secretBind also takes the path that repos written for Rediacc use. Its number is a network id, which changes in a fork.
var secretBind = regexp.MustCompile(`^(?:/var)?/run/(?:secrets|(?:bulkhead|rediacc)/secrets/\d+)/(\w+)$`)

// ResolveBind follows the symlinks in a bind's source. It refuses a file secret that the repo does not have.
func (d *DockerSocket) ResolveBind(source string) (string, error) {
	r := d.repo
	if found := secretBind.FindStringSubmatch(source); found != nil {
		key := found[1]
		state, err := r.Secrets.Load()
		if err == nil && state.Modes()[key] != secretsfs.AsFile {
			err = fmt.Errorf("%s has no file secret %s; store one with: bulkhead repo secret set --name %[1]s --key %[2]s --mode file --value - --rotate-secret", r.Name(), key)
		}
		return reference.File(key), err
	}
	if cell := r.Cell.Running(); cell != nil {
		return cell.ResolveBind(source)
	}
	return "", r.record.Error(ErrDown)
}

// ReplaceSecrets puts references in place of the stored values in a create or exec request, so that Docker records none.
func (d *DockerSocket) ReplaceSecrets(env []string, commands ...[]string) error {
	values, err := d.repo.Secrets.envValues()
	if err != nil {
		return fmt.Errorf("look for the secrets of %s in the request: %w", d.repo.Name(), err)
	}
	lift.FromProcess(values, env, commands...)
	return nil
}

// AfterStart follows the start of a container.
func (d *DockerSocket) AfterStart(ctx context.Context, container string) error {
	// A grand that is run by hand is up as well, and comes back after a reboot.
	if record := d.repo.Record(); record.Kind.IsGrand() && record.Desired == "" {
		if err := d.repo.record.Update(func(record *catalog.Repo) { record.Desired = cmp.Or(record.Desired, catalog.Up) }); err != nil {
			return err
		}
	}
	if cell := d.repo.Cell.Running(); cell != nil {
		return cell.AfterStart(ctx, container)
	}
	return nil
}

// BeforeChange checkpoints a grand before a call that can destroy data, and records commands.
func (d *DockerSocket) BeforeChange(ctx context.Context, change proxy.Change) (err error) {
	r, reason := d.repo, strings.TrimSpace("before "+change.Operation+" "+change.Target)
	if !change.RemovesVolumes && !slices.Contains(teardown, change.Operation) {
		r.Checkpoints.NoteUse()
	}
	switch {
	case !r.record.IsGrand():
		err = r.Entry.beforeUse(ctx, reason)
	case change.RemovesVolumes:
		err = d.beforeRemoval(ctx, change, reason)
	case slices.Contains(mayDestroy, change.Operation):
		err = r.Checkpoints.BeforeUse(ctx, reason)
	}
	if change.Operation == "ContainerCreate" { // Its log driver connects when it starts.
		change.OnReply(func(succeeded bool) {
			if cell := r.Cell.Running(); cell != nil && succeeded {
				_ = cell.ReachHost(ctx) // The start reports what the driver cannot reach.
			}
		})
	}
	if err != nil {
		return errors.New(fault.Explain(err, r.Name()).Sentence())
	}
	return d.noteCommand(ctx, change)
}

// noteCommand names the container now, since it may be gone when the report is made.
func (d *DockerSocket) noteCommand(ctx context.Context, change proxy.Change) error {
	command := transcript.Command{Line: shellescape.QuoteCommand(change.Command)}
	switch change.Operation {
	case "ContainerExec":
		command.Kind, command.In = "exec", d.containerName(ctx, change.Target)
	case "ContainerCreate":
		command.Kind, command.In = "container", cmp.Or(change.Target, change.Image)
	default:
		return nil
	}
	return d.repo.Review.noteCommand(command)
}

// beforeRemoval takes a checkpoint, and afterwards notes on it what the call has removed.
// If dockerd never replies, or the volumes cannot be listed, the call counts as a loss of data.
func (d *DockerSocket) beforeRemoval(ctx context.Context, change proxy.Change, reason string) error {
	r := d.repo
	taken, err := r.Checkpoints.BeforeRemoval(ctx, reason)
	if err != nil {
		return err
	}
	before, listed := d.volumesWithData()
	if !listed && r.Cell.Running() == nil { // The call is about to mount and start it anyway, and reports a failure.
		_, _ = r.ensureOpen(ctx, progress.Unattended(r.Name()), false)
		before, listed = d.volumesWithData()
	}
	container := ""
	if change.Operation == "ContainerDelete" {
		container = d.containerName(ctx, change.Target)
	}
	change.OnReply(func(succeeded bool) {
		if !succeeded {
			container = ""
		}
		if after, listedAgain := d.volumesWithData(); listed && listedAgain {
			r.logFailure("note what a call removed", r.record.Update(func(record *catalog.Repo) {
				record.Checkpoints = retention.WithOutcome(record.Checkpoints, taken.ID, container, before, after)
			}))
		}
	})
	return nil
}

// containerName returns what a person knows a container by; compose names it by its id.
func (d *DockerSocket) containerName(ctx context.Context, target string) string {
	if cell := d.repo.Cell.Running(); cell != nil {
		ctx, cancel := context.WithTimeout(ctx, running.QueryLimit)
		defer cancel()
		if found, err := cell.Docker.ContainerInspect(ctx, target, client.ContainerInspectOptions{}); err == nil {
			target = strings.TrimPrefix(found.Container.Name, "/")
		}
	}
	return target[:min(len(target), maxNameLength)]
}

func (d *DockerSocket) volumesWithData() (names []string, listed bool) {
	mounted, err := d.repo.image.IfMounted(func(root *os.Root) (err error) {
		names, err = image.FromDataRoot(root.Name(), (*dataroot.DataRoot).VolumesWithData)
		return err
	})
	return names, mounted && err == nil
}
