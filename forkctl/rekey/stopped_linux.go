package rekey

import (
	"context"
	"errors"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// RekeyStopped starts each stopped server whose data no running one has served, re-keys it, and stops it again.
// Only a container whose own command is the server is started: any other may be a job that restores or wipes the data.
func (r *Rekeyer) RekeyStopped(ctx context.Context) error {
	if len(r.passwords) == 0 {
		return nil
	}
	containers, err := r.config.Docker.List(ctx, true)
	if err != nil {
		return err
	}
	var stopped []string
	for _, c := range containers {
		if c.State == container.StateExited || c.State == container.StateCreated {
			stopped = append(stopped, c.ID)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(r.DataServices(ctx, stopped)))) {
		for _, data := range r.dataIn(ctx, id) {
			if !r.isSettled(data) {
				if err := r.rekeyStopped(ctx, id, data); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *Rekeyer) rekeyStopped(ctx context.Context, id string, data dataDir) error {
	err := errors.New("it is stopped, and its command is not the server")
	if data.inCommand {
		_, err = r.config.Docker.ContainerStart(ctx, id, client.ContainerStartOptions{})
	}
	if err != nil {
		r.noteOutcome(ctx, id, data, false, err)
		return nil
	}
	r.Rekey(ctx, id)
	_, err = r.config.Docker.ContainerStop(ctx, id, client.ContainerStopOptions{})
	return err
}

// isSettled is false for data that nothing has run on, or only a container that is less likely to be its server.
func (r *Rekeyer) isSettled(data dataDir) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, tried := r.outcomes[data.path]
	return tried && (before.served || before.data.inCommand || !data.inCommand)
}
