package forkctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/hooks"
	"bulkhead/isolate"
	"bulkhead/isolate/plan"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/envfile"
	"bulkhead/secretsfs/tree"
)

const (
	composeConfigLimit = 2 * time.Minute
	maxComposeConfig   = 16 << 20
)

// ErrCannotLift means that a lift changed nothing.
var ErrCannotLift = errors.New("nothing was lifted")

// Lifted is what a Lift did.
type Lifted struct {
	Keys      []string
	Recreated bool
	Remains   []Remnant
}

// Lift moves variables of a .env file in the working folder into the store: the
// given keys, or all that look like credentials. It can be repeated, and then
// cleans up and searches again for whatever the file refers to.
func (r *Repo) Lift(ctx context.Context, job *Job, name string, keys []string) (lifted Lifted, err error) {
	var values map[string][]byte
	err = r.operate(ctx, job, func(ctx context.Context) (err error) {
		if err := r.whole(); err != nil {
			return err
		}
		if r.running() == nil {
			defer func() { err = errors.Join(err, r.stop(context.WithoutCancel(ctx))) }()
		}
		l, err := r.startQuietly(ctx, job)
		if err != nil {
			return err
		}
		if lifted.Keys, values, err = r.liftFile(ctx, job, l, name, keys); err != nil {
			return err
		}
		if lifted.Recreated, err = r.recreate(ctx, job, l, values); err != nil {
			return fmt.Errorf("the values are in the store, but the containers were not all recreated: %w", err)
		}
		return job.step("trim", r.trim)
	})
	if err == nil {
		err = job.step("search for copies", func() (err error) {
			lifted.Remains, err = r.remnants(ctx, job, values)
			return err
		})
	}
	return lifted, err
}

// startQuietly starts the cell alone, unless the repo has yet to be prepared.
func (r *Repo) startQuietly(ctx context.Context, job *Job) (*live, error) {
	if r.Record().Unprepared {
		return r.start(ctx, job)
	}
	return r.boot(ctx, job)
}

// liftFile returns the keys that it lifted, and the values of all that the file now refers to.
func (r *Repo) liftFile(ctx context.Context, job *Job, l *live, name string, keys []string) (lifted []string, values map[string][]byte, err error) {
	root, err := os.OpenRoot(r.inImage(workingDir))
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	folder, name := tree.Tree{Root: root, At: plan.WorkingDir}, path.Clean(strings.TrimPrefix(name, plan.WorkingDir+"/"))
	content, err := folder.ReadUpTo(name, envfile.MaxSize+1)
	var file *envfile.File
	var steps envfile.Plan
	if err == nil {
		file, err = envfile.Parse(content)
	}
	if err == nil {
		wanted := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(file.Lifted(), key) })
		if len(keys) == 0 {
			wanted = file.Credentials()
		}
		steps, err = file.Plan(wanted, func(overrides map[string]string) ([]byte, error) {
			return r.composeConfig(ctx, job, l, name, overrides)
		})
	}
	if err := errors.Join(err, context.Cause(ctx)); err != nil {
		return nil, nil, fmt.Errorf("%w from %s: %w", ErrCannotLift, path.Join(plan.WorkingDir, name), err)
	}
	if reasons := steps.Reasons(name); len(keys) > 0 && len(reasons) > 0 {
		return nil, nil, fmt.Errorf("%w: %s", ErrCannotLift, strings.Join(reasons, "; "))
	}
	for _, reason := range steps.Reasons(name) {
		job.Warn(reason)
	}
	if len(steps.Values) > 0 {
		// In this order, a crash loses no value.
		if err := r.storeLifted(steps.Values); err != nil {
			return nil, nil, err
		}
		if err := folder.Replace(name, content, steps.Content); err != nil {
			return nil, nil, err
		}
	}
	state, err := r.Secrets()
	values, referred := state.Given(), append(file.Lifted(), steps.Keys()...)
	maps.DeleteFunc(values, func(key string, _ []byte) bool { return !slices.Contains(referred, key) })
	return steps.Keys(), values, err
}

func (r *Repo) storeLifted(values map[string]string) error {
	err := r.m.secrets.Update(r.guid, func(state *secretsfs.State) error {
		for key, value := range values {
			if old, taken := state.Secrets[key]; !taken {
				state.Secrets[key] = secretsfs.Secret{Mode: secretsfs.AsEnv, Value: []byte(value), Updated: time.Now().UTC()}
			} else if old.Mode != secretsfs.AsEnv || len(old.Hosts) > 0 || string(old.Value) != value {
				return fmt.Errorf("%w: the store has another %s already; unset that, or rename the variable", ErrCannotLift, key)
			}
		}
		return state.CheckForkValues(r.Record().Kind.IsGrand())
	})
	if err != nil {
		return err
	}
	return r.redeliverSecrets()
}

// composeConfig has compose, in a sandbox, render the project beside a file, or else the repo's own.
// It may find none: policy then still refuses a misplaced reference.
func (r *Repo) composeConfig(ctx context.Context, job *Job, l *live, file string, overrides map[string]string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, composeConfigLimit,
		fmt.Errorf("`docker compose config` took more than %v; a file that the project names may be a FIFO", composeConfigLimit))
	defer cancel()
	spec := isolate.SandboxSpec{Argv: hooks.ComposeConfig(path.Dir(file))}
	for name, value := range overrides {
		spec.Env = append(spec.Env, name+"="+value)
	}
	shell, err := r.openShell(job, l, spec)
	if err != nil {
		return nil, err
	}
	defer shell.Close()
	defer context.AfterFunc(ctx, func() { shell.Signal(syscall.SIGKILL) })()
	config, err := io.ReadAll(io.LimitReader(shell.Stdout, maxComposeConfig))
	if len(config) == maxComposeConfig {
		return nil, fmt.Errorf("`docker compose config` printed more than %d MiB", maxComposeConfig>>20)
	}
	if refusal, _ := io.ReadAll(io.LimitReader(shell.Stderr, 2048)); len(refusal) > 0 {
		return nil, errors.New(strings.TrimSpace(string(refusal)))
	}
	return bytes.ReplaceAll(config, []byte("$$"), []byte("$")), errors.Join(err, context.Cause(ctx)) // Compose escapes what it prints.
}

// recreate replaces the containers of a serving repo, if Docker has a record of the values. The cell
// restarts for that, since containerd's records can be dropped only then.
func (r *Repo) recreate(ctx context.Context, job *Job, l *live, values map[string][]byte) (recreated bool, _ error) {
	recorded, err := r.dockerRecorded(ctx, values)
	if err != nil || !recorded {
		return false, err
	}
	wasOpen := l.isOpen()
	serving, err := l.stack.List(ctx, false)
	if err != nil {
		return false, err
	}
	ctx, cancel := r.untilInterrupted(context.WithoutCancel(ctx)) // Ctrl-C must not leave production stopped.
	defer cancel()
	err = job.step("stop Docker", func() error { return r.stop(ctx) })
	if err == nil {
		err = r.withDataRoot((*dataroot.DataRoot).DropRuntimeRecords)
	}
	if err == nil && len(serving) > 0 {
		if l, err = r.boot(ctx, job); err == nil {
			err = r.runUpHook(ctx, job, l)
		}
	}
	if wasOpen { // With whatever the hook did not start, also if it failed.
		_, startErr := r.start(ctx, job)
		err = errors.Join(err, startErr)
	}
	return len(serving) > 0, err
}
