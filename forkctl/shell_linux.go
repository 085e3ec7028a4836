package forkctl

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	"bulkhead/isolate/plan"
)

// Shell is a command in one of a repo's sandboxes.
type Shell struct {
	*isolate.Sandbox
	docker io.Closer
	endUse func()
}

// Close ends the command and everything that it started.
func (s *Shell) Close() {
	s.Sandbox.Close()
	s.docker.Close()
	s.endUse()
}

// OpenShell starts a command in a new sandbox, and before that the repo's cell
// if it is stopped. In a repo that was taken down, no container starts.
func (r *Repo) OpenShell(ctx context.Context, job *Job, spec isolate.SandboxSpec) (_ *Shell, retErr error) {
	defer r.activity.Begin()()
	l, err := r.use(ctx, job, true)
	if err != nil {
		return nil, err
	}
	defer func() {
		if retErr != nil && l.ctx.Err() != nil { // The cell was stopped meanwhile, and any step may have missed its files.
			retErr = cmp.Or[error](r.whole(), fault.InRepo(r.name, fmt.Errorf("%w by a command that stopped it", ErrInterrupted)))
		}
	}()
	if err := r.beforeUse(ctx, "before a shell"); err != nil {
		return nil, err
	}
	if err := r.noteShell(spec.Argv); err != nil {
		return nil, err
	}
	shell, err := r.openShell(job, l, spec)
	if err == nil {
		shell.endUse = r.activity.Begin()
	}
	return shell, err
}

func (r *Repo) openShell(job *Job, l *live, spec isolate.SandboxSpec) (*Shell, error) {
	record := r.Record()
	facts := hooks.Facts{
		GUID: r.guid, Name: r.name, Parent: record.Parent, IsFork: !record.Kind.IsGrand(),
		NetworkID: record.NetworkID, WorkingDir: plan.WorkingDir, Project: record.Project,
	}
	spec.Env = slices.Concat([]string{"LANG=C.UTF-8"}, spec.Env, facts.Env())
	tools := maps.Clone(hooks.Tools)
	maps.Copy(tools, spec.Tools)
	spec.Tools = tools
	if facts.IsFork && job.Caller.Via != "" { // Users share forks, but not the logins that they keep in a home.
		spec.User = strconv.FormatUint(uint64(job.Caller.UID), 10)
	}
	if err := r.offerSecrets(&spec); err != nil {
		return nil, err
	}
	if err := r.linkAliases(&spec); err != nil {
		return nil, err
	}
	sandbox, err := l.cell.StartSandbox(spec)
	if err != nil {
		return nil, err
	}
	caller := job.Caller
	caller.Via = ViaSandbox
	return &Shell{sandbox, r.m.config.Guard(Door{Repo: r, Listener: sandbox.Docker, Caller: &caller, Dial: l.cell.DialDocker}), func() {}}, nil
}

func (r *Repo) runHook(ctx context.Context, job *Job, l *live, hook hooks.Hook) error {
	return job.step(string(hook)+" hook", func() error {
		command, err := r.hookCommand(ctx, hook)
		if err != nil {
			return err
		}
		// One stream, so that the output keeps its order.
		argv := append([]string{"sh", "-c", `exec "$@" </dev/null 2>&1`, "sh"}, command...)
		shell, err := r.openShell(job, l, isolate.SandboxSpec{Argv: argv})
		if err != nil {
			return err
		}
		defer shell.Close()
		var last lastLine
		copied := make(chan error, 1)
		go func() {
			_, err := io.Copy(io.MultiWriter(&last, job.Output), shell.Stdout)
			copied <- err
		}()
		select {
		case <-ctx.Done(): // Whether or not the caller is still reading.
			return context.Cause(ctx)
		case err := <-copied:
			if err != nil {
				return err
			}
		}
		defer context.AfterFunc(ctx, func() { shell.Signal(syscall.SIGKILL) })()
		code := shell.Wait()
		if ctx.Err() != nil || code == 0 {
			return context.Cause(ctx)
		}
		return &HookError{hook, code, last.String()}
	})
}

// lastLine keeps the last line written to it that is not blank.
type lastLine struct {
	tail []byte
}

func (l *lastLine) Write(p []byte) (int, error) {
	const kept = 2048
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-kept):]
	return len(p), nil
}

func (l *lastLine) String() string {
	text := bytes.TrimSpace(l.tail)
	return strings.TrimSpace(string(text[bytes.LastIndexAny(text, "\r\n")+1:]))
}
