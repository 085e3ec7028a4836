package forkctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/running"
	"bulkhead/internal/fault"
	"bulkhead/internal/tree"
	"bulkhead/isolate"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/lift"
)

const (
	composeConfigLimit = 2 * time.Minute
	maxComposeConfig   = 16 << 20
)

// errCannotLift means that a lift changed nothing.
var errCannotLift = fault.New(fault.Failed, "nothing was lifted").
	Try("Look at the file in the repo's sandbox", "bulkhead", "term", "connect", "-r", fault.Repo)

// Lifted is what a Lift did.
type Lifted struct {
	Keys      []string
	Recreated bool
	Remains   []Remnant
}

// Lift moves credentials from the working folder's env files and secret files into the store: from the named
// file or else from all, and the given variables or else all that look like credentials. It can be
// repeated, and then cleans up and searches again for whatever the files refer to.
func (s *Secrets) Lift(ctx context.Context, job *Job, file string, variables []string) (lifted Lifted, err error) {
	r := s.repo
	var values map[string][]byte
	err = r.operate(ctx, job, func(ctx context.Context) (err error) {
		if r.Cell.Running() == nil {
			defer func() { err = errors.Join(err, r.Cell.Stop(context.WithoutCancel(ctx))) }()
		}
		goal := lifecycle.Dockerd
		if r.Record().Unprepared {
			goal = lifecycle.Serving
		}
		cell, err := r.reconcile(ctx, job, goal)
		if err != nil {
			return err
		}
		if r.record.IsGrand() {
			drop, refused := r.Checkpoints.AroundLift(ctx)
			if refused != nil {
				return refused
			}
			defer func() {
				if err == nil || errors.Is(err, errCannotLift) {
					err = errors.Join(err, drop())
				}
			}()
		}
		done, err := s.liftFiles(ctx, job, cell, file, variables)
		if err != nil {
			return err
		}
		state, err := s.Load()
		if err != nil {
			return err
		}
		lifted.Keys, values = done.Keys(), state.Given()
		maps.DeleteFunc(values, func(key string, _ []byte) bool {
			return !slices.Contains(slices.Concat(lifted.Keys, done.Earlier), key)
		})
		if lifted.Recreated, err = s.recreate(ctx, job, cell, done, values); err != nil {
			return fmt.Errorf("the values are in the store, but the containers were not all recreated: %w", err)
		}
		return job.Step("trim", r.image.Trim)
	})
	if err == nil {
		err = job.Step("search for copies", func() (err error) {
			lifted.Remains, err = s.remnants(ctx, job, values)
			return err
		})
	}
	return lifted, err
}

func (s *Secrets) liftFiles(ctx context.Context, job *Job, cell *running.Cell, file string, variables []string) (lift.Plan, error) {
	r := s.repo
	root, err := os.OpenRoot(r.image.Path(image.WorkingDir))
	if err != nil {
		return lift.Plan{}, err
	}
	defer root.Close()
	state, err := s.Load()
	if err != nil {
		return lift.Plan{}, err
	}
	aliases, err := r.image.Aliases()
	if err != nil {
		return lift.Plan{}, err
	}
	folder := tree.Tree{Root: root, At: plan.WorkingDir}
	request := lift.Request{Folder: folder, Unalias: aliases.Apply, Variables: variables, EvenIfMounted: len(variables) > 0, Taken: takenKeys(state)}
	if file != "" {
		request.File = path.Clean(strings.TrimPrefix(file, plan.WorkingDir+"/"))
	}
	hookFiles, err := hooks.Find(ctx, r.image.Path(image.WorkingDir))
	if err != nil {
		return lift.Plan{}, err
	}
	for _, name := range append([]string{".", request.File}, hookFiles...) {
		if dir := path.Dir(name); !slices.ContainsFunc(request.Stacks, func(s lift.Stack) bool { return s.Dir == dir }) {
			request.Stacks = append(request.Stacks, lift.Stack{Dir: dir, Render: func(overrides map[string]string) ([]byte, error) {
				return composeConfig(ctx, job, cell, dir, overrides)
			}})
		}
	}
	steps, err := lift.NewPlan(request)
	if cause := context.Cause(ctx); cause != nil {
		return steps, fmt.Errorf("%w, and %w", cause, errCannotLift) // The first error gives the code and the remedy.
	}
	if err != nil {
		return steps, fmt.Errorf("%w: %w", errCannotLift, err)
	}
	if len(variables) > 0 && len(steps.Kept) > 0 {
		return steps, fmt.Errorf("%w: %s", errCannotLift, strings.Join(steps.Kept, "; "))
	}
	for _, warning := range slices.Concat(steps.Kept, steps.Warnings) {
		job.Warn(warning)
	}
	if len(steps.Changes) == 0 {
		return steps, nil
	}
	err = s.storeLifted(steps.Secrets) // First, so that a crash loses no value.
	for _, change := range steps.Changes {
		if err == nil {
			err = folder.Replace(change.Name, change.Old, change.New)
		}
	}
	return steps, err
}

// takenKeys has only the values that the cell has, or whether a key gets shared would confirm a guess.
func takenKeys(state secretsfs.State) map[string]secretsfs.Secret {
	taken := map[string]secretsfs.Secret{}
	for key, mode := range state.Modes() {
		taken[key] = secretsfs.Secret{Mode: mode}
	}
	for key, value := range state.Given() {
		taken[key] = secretsfs.Secret{Mode: taken[key].Mode, Value: value}
	}
	return taken
}

func (s *Secrets) storeLifted(secrets map[string]secretsfs.Secret) error {
	r := s.repo
	err := r.m.secrets.Update(r.record.GUID, func(state *secretsfs.State) error {
		for key, secret := range secrets {
			if _, shared := state.Secrets[key]; !shared { // The plan shares a key only if the value is the same.
				state.Secrets[key] = secretsfs.Secret{Mode: secret.Mode, Value: secret.Value, Updated: time.Now().UTC()}
			}
		}
		return state.CheckForkValues(r.record.IsGrand())
	})
	if err != nil {
		return err
	}
	return r.Cell.RedeliverSecrets()
}

// composeConfig has compose, in a sandbox, render the project in a folder, or else the repo's own.
// It may find none: policy then still refuses a misplaced reference.
func composeConfig(ctx context.Context, job *Job, cell *running.Cell, dir string, overrides map[string]string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, composeConfigLimit,
		fmt.Errorf("`docker compose config` took more than %v; a file that the project names may be a FIFO", composeConfigLimit))
	defer cancel()
	spec := isolate.SandboxSpec{Argv: hooks.ComposeConfig(dir)}
	for name, value := range overrides {
		spec.Env = append(spec.Env, name+"="+value)
	}
	result, err := cell.Capture(ctx, job.Caller, "`docker compose config`", spec, maxComposeConfig)
	if result.Stderr != "" {
		return nil, errors.New(result.Stderr)
	}
	return bytes.ReplaceAll(result.Stdout, []byte("$$"), []byte("$")), err // Compose escapes what it prints.
}

// recreate replaces the containers of a serving repo, if Docker has a record of the values or a container
// may have a secret file's old content mounted. The cell restarts for that, since containerd's records can be dropped only then.
func (s *Secrets) recreate(ctx context.Context, job *Job, cell *running.Cell, done lift.Plan, values map[string][]byte) (recreated bool, _ error) {
	r := s.repo
	recorded, err := s.dockerRecorded(ctx, values)
	for _, secret := range done.Secrets {
		recorded = recorded || secret.Mode == secretsfs.AsFile
	}
	if err != nil || !recorded {
		return false, err
	}
	wasOpen := cell.IsOpen()
	serving, err := cell.Docker.List(ctx, false)
	if err != nil {
		return false, err
	}
	ctx, cancel := r.untilInterrupted(context.WithoutCancel(ctx)) // Ctrl-C must not leave production stopped.
	defer cancel()
	err = job.Step("stop Docker", func() error { return r.Cell.Stop(ctx) })
	if err == nil {
		err = r.image.WithDataRoot((*dataroot.DataRoot).DropRuntimeRecords)
	}
	if err == nil && len(serving) > 0 {
		if cell, err = r.reconcile(ctx, job, lifecycle.Dockerd); err == nil {
			err = cell.RunUpHook(ctx, job)
		}
	}
	if wasOpen { // With whatever the hook did not start, also if it failed.
		_, startErr := r.reconcile(ctx, job, lifecycle.Serving)
		err = errors.Join(err, startErr)
	}
	return len(serving) > 0, err
}
