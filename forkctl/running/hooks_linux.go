package running

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/rebuild"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
	"bulkhead/proxy"
)

const maxInspectOutput = 4 << 20

// HookError is a hook that did not exit with 0.
type HookError struct {
	Hook hooks.Hook
	Code int
	// LastLine of its output most often says why.
	LastLine string
}

func (e *HookError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the %s hook failed with code %d: %s", e.Hook, e.Code, e.LastLine), ": ")
}

func (e *HookError) Unwrap() error {
	failed := fault.New(fault.Failed, "hook failed")
	if e.Hook == hooks.Fork {
		return failed.Try("Nobody gets into a fork until its fork() succeeds; fix it in the parent's hook file")
	}
	return failed.Try("Fix the compose file or hook in the repo's sandbox", "bulkhead", "term", "connect", "-r", fault.Repo)
}

// RunHook runs a hook in a sandbox, with its output going to the job's.
func (c *Cell) RunHook(ctx context.Context, job *progress.Job, hook hooks.Hook) error {
	return c.runHook(ctx, job, hook, isolate.SandboxSpec{})
}

func (c *Cell) runHook(ctx context.Context, job *progress.Job, hook hooks.Hook, spec isolate.SandboxSpec) error {
	return job.Step(string(hook)+" hook", func() error {
		command, err := c.hookCommand(ctx, hook)
		if err != nil {
			return err
		}
		// One stream, so that the output keeps its order.
		spec.Argv = append([]string{"sh", "-c", `exec "$@" </dev/null 2>&1`, "sh"}, command...)
		shell, err := c.OpenShell(job.Caller, spec)
		if err != nil {
			return err
		}
		defer shell.Close()
		var last tail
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
		return &HookError{hook, code, last.lastLine()}
	})
}

// RunUpHook also builds what an apply has changed, and waits until the services are ready.
func (c *Cell) RunUpHook(ctx context.Context, job *progress.Job) error {
	began := time.Now()
	changes := c.repo.image.Path(image.RebuildFile)
	pending, err := rebuild.Read(changes)
	if err != nil {
		return err
	}
	tools, files := pending.Sandbox()
	if err := c.runHook(ctx, job, hooks.Up, isolate.SandboxSpec{Tools: tools, Files: files}); err != nil {
		return err
	}
	if err := os.RemoveAll(changes); err != nil {
		return err
	}
	return job.Step("wait for health checks", func() error { return c.Docker.WaitForServices(ctx, began) })
}

// RunInspectHook returns the hook's standard output alone: warnings carry times, and would always differ.
func (c *Cell) RunInspectHook(ctx context.Context, caller proxy.Caller) ([]byte, error) {
	command, err := c.hookCommand(ctx, hooks.Inspect)
	if err != nil {
		return nil, err
	}
	result, err := c.Capture(ctx, caller, "the inspect hook", isolate.SandboxSpec{Argv: command}, maxInspectOutput)
	if stderr := tail(result.Stderr); err == nil && result.Code != 0 {
		err = &HookError{hooks.Inspect, result.Code, stderr.lastLine()}
	}
	return result.Stdout, err
}

// hookCommand fails the hook if the hook files cannot be listed.
func (c *Cell) hookCommand(ctx context.Context, hook hooks.Hook) ([]string, error) {
	files, err := hooks.Find(ctx, c.repo.image.Path(image.WorkingDir))
	if err == nil {
		err = c.refuseUploadedHooks(files)
	}
	if err != nil && ctx.Err() == nil {
		return nil, &HookError{hook, 1, err.Error()}
	}
	return hook.Command(files), err
}

// refuseUploadedHooks fails for a hook file in a subfolder that a container keeps its data in, where
// whoever can upload a file to the application could have put it.
func (c *Cell) refuseUploadedHooks(files []string) error {
	below := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return path.Dir(file) == "." })
	if len(below) == 0 {
		return nil
	}
	inventory, err := image.FromDataRoot(c.repo.image.Path(""), (*dataroot.DataRoot).Inventory)
	for _, file := range below {
		if file = path.Join(plan.WorkingDir, file); slices.Contains(inventory.Data, path.Dir(file)) {
			return fmt.Errorf("%q is in a folder that a container writes to, and is not run; remove it, or bind the folder read-only", file)
		}
	}
	return err
}
