package forkctl

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/review"
	"bulkhead/forkctl/running"
	"bulkhead/isolate/dataroot"
	"bulkhead/proxy"
)

const inspectLimit = 5 * time.Minute

// Inspection is how the output of the inspect hook differs, unless there is an Err.
type Inspection struct {
	review.Lines
	Err         error
	HookChanged bool
}

// inspect runs the hook on copies of the starting point and of a frozen state,
// so that it sees what the diff saw and can change neither.
func (v *Review) inspect(ctx context.Context, job *Job, frozen catalog.Checkpoint) (review.Lines, error) {
	job.Progress("inspect hook")
	var before, after []byte
	var beforeErr, afterErr error
	var both sync.WaitGroup
	both.Go(func() { before, beforeErr = v.inspectAt(ctx, job.Caller, checkpoint.StartingPoint) })
	both.Go(func() { after, afterErr = v.inspectAt(ctx, job.Caller, frozen.ID) })
	both.Wait()
	switch {
	case beforeErr != nil:
		return review.Lines{}, fmt.Errorf("at the starting point, %w", beforeErr)
	case afterErr != nil:
		return review.Lines{}, fmt.Errorf("in the fork, %w", afterErr)
	default:
		return review.CompareText(before, after), nil
	}
}

// inspectAt runs the hook in an exact copy of a checkpoint: not scrubbed again, with the same secrets, and with no egress.
func (v *Review) inspectAt(ctx context.Context, caller proxy.Caller, id string) (output []byte, _ error) {
	r := v.repo
	ctx, cancel := context.WithTimeoutCause(ctx, inspectLimit, fmt.Errorf("the inspect hook took more than %v", inspectLimit))
	defer cancel()
	job := &Job{Caller: caller, Progress: func(string) {}, Warn: func(string) {}, Output: io.Discard}
	record, source, err := r.recordOfFork(r.Name()+":inspect-"+checkpoint.RandomID(), id)
	if err != nil {
		return nil, err
	}
	err = r.m.withNewRepo(ctx, job, record, func(ctx context.Context, fork *Repo) error {
		var cell *running.Cell
		return inOrder(
			func() error { return r.cloneTo(ctx, source, fork) },
			func() error { return r.m.secrets.Copy(source, fork.record.GUID) },
			func() error { return fork.image.Mount(ctx) },
			func() error { return fork.image.WithDataRoot((*dataroot.DataRoot).PinRunning) },
			func() (err error) { cell, err = fork.reconcile(ctx, job, lifecycle.Dockerd); return err },
			func() error {
				if len(fork.Record().Resume) > 0 {
					return cell.ResumeContainers(ctx, job)
				}
				return cell.RunUpHook(ctx, job)
			},
			func() (err error) { output, err = cell.RunInspectHook(ctx, caller); return err },
		)
	})
	return output, err
}
