package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/review"
	"bulkhead/isolate"
)

const (
	inspectLimit     = 5 * time.Minute
	maxInspectOutput = 4 << 20
)

// errVisited ends a fork that was only made to be looked at.
var errVisited = errors.New("the visit is over")

// Inspection is how the output of the inspect hook differs, unless there is an Err.
type Inspection struct {
	review.Lines
	Err         error
	HookChanged bool
}

// inspect runs the hook on copies of the starting point and of a frozen state,
// so that it sees what the diff saw and can change neither.
func (r *Repo) inspect(ctx context.Context, job *Job, frozen catalog.Checkpoint) (review.Lines, error) {
	job.Progress("inspect hook")
	var before, after bytes.Buffer
	var beforeErr, afterErr error
	var both sync.WaitGroup
	both.Go(func() { beforeErr = r.inspectAt(ctx, job, StartingPoint, &before) })
	both.Go(func() { afterErr = r.inspectAt(ctx, job, frozen.ID, &after) })
	both.Wait()
	switch {
	case beforeErr != nil:
		return review.Lines{}, fmt.Errorf("at the starting point, %w", beforeErr)
	case afterErr != nil:
		return review.Lines{}, fmt.Errorf("in the fork, %w", afterErr)
	default:
		return review.CompareText(before.Bytes(), after.Bytes()), nil
	}
}

func (r *Repo) inspectAt(ctx context.Context, asker *Job, checkpoint string, output *bytes.Buffer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, inspectLimit, fmt.Errorf("the inspect hook took more than %v", inspectLimit))
	defer cancel()
	job := &Job{Caller: asker.Caller, Progress: func(string) {}, Warn: func(string) {}, Output: io.Discard}
	var outcome error
	_, err := r.Fork(ctx, job, ForkOptions{Tag: "inspect-" + randomID(), At: checkpoint, visit: func(ctx context.Context, visited *Repo) error {
		outcome = visited.runInspectHook(ctx, job, output)
		return errVisited
	}})
	if errors.Is(err, errVisited) {
		return outcome
	}
	return err
}

// runInspectHook is for a new fork of a state that is scrubbed already. Nobody else gets in.
func (r *Repo) runInspectHook(ctx context.Context, job *Job, output *bytes.Buffer) error {
	if err := r.mount(ctx); err != nil {
		return err
	}
	if err := r.withDataRoot((*dataroot.DataRoot).PinRunning); err != nil {
		return err
	}
	l, err := r.boot(ctx, job)
	if err != nil {
		return err
	}
	if len(r.Record().Resume) > 0 {
		err = r.resume(ctx, job, l)
	} else {
		err = r.runUpHook(ctx, job, l)
	}
	if err != nil {
		return err
	}
	command, err := r.hookCommand(ctx, hooks.Inspect)
	if err != nil {
		return err
	}
	// Unlike other hooks', its streams stay apart: warnings carry times, and would always differ.
	shell, err := r.openShell(job, l, isolate.SandboxSpec{Argv: command})
	if err != nil {
		return err
	}
	defer shell.Close()
	defer context.AfterFunc(ctx, func() { shell.Signal(syscall.SIGKILL) })()
	shell.Stdin.Close()
	var last lastLine
	var complaints sync.WaitGroup
	complaints.Go(func() { _, _ = io.Copy(&last, shell.Stderr) }) // Whatever can be read will do.
	if _, err := io.CopyN(output, shell.Stdout, maxInspectOutput+1); !errors.Is(err, io.EOF) {
		return cmp.Or(err, fmt.Errorf("the inspect hook printed more than %d MiB", maxInspectOutput>>20))
	}
	complaints.Wait()
	if code := shell.Wait(); code != 0 && ctx.Err() == nil {
		return &HookError{hooks.Inspect, code, last.String()}
	}
	return context.Cause(ctx)
}
