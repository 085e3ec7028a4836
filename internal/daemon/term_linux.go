package daemon

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/internal/lazy"
	"bulkhead/internal/share"
	"bulkhead/isolate"
)

var terminalType = lazy.Regexp(`^[\w.+-]{1,64}$`)

func connect(ctx context.Context, r *request, p api.TermParams) (api.Exit, error) {
	spec := isolate.SandboxSpec{Argv: []string{"bash"}}
	if p.Command != "" {
		spec.Argv = append(spec.Argv, "-c", "--", p.Command)
	}
	shell, err := r.openShell(ctx, p.Screen, spec)
	if err != nil {
		return api.Exit{}, err
	}
	return r.attach(ctx, shell)
}

func (r *request) openShell(ctx context.Context, screen api.Screen, spec isolate.SandboxSpec) (*running.Shell, error) {
	if screen.Terminal != nil {
		spec.Terminal = (*isolate.WindowSize)(screen.Terminal)
		if terminalType.MatchString(screen.Term) {
			spec.Env = append(spec.Env, "TERM="+screen.Term)
		}
	}
	release, ok := r.repo.Cell.Descriptors("sandboxes").Take(share.Sandbox)
	if !ok {
		return nil, api.Errorf(api.CodeBusy, "%s has as many shells and commands open as its share of the daemon allows", r.repo.Name()).Try("End some, and try again")
	}
	context.AfterFunc(ctx, release) // It ends with the call.
	return r.repo.OpenShell(ctx, r.job, spec)
}

// attach gives the shell the call's streams and signals until it ends, and closes it.
func (r *request) attach(ctx context.Context, shell *running.Shell) (api.Exit, error) {
	defer shell.Close()
	r.Progress(api.Connected)
	go steer(ctx, shell, r.Events)
	go func() {
		_, _ = io.Copy(shell.Stdin, r.Stdin) // The command need not read it all.
		if shell.Stdin != shell.Stdout {     // A terminal is both.
			shell.Stdin.Close()
		}
	}()

	// A terminal ends its output with an error, and a client that has left
	// ends the call's context, so errors say nothing new here.
	var output sync.WaitGroup
	if shell.Stderr != nil {
		output.Go(func() { _, _ = io.Copy(r.Stderr, shell.Stderr) })
	}
	_, _ = io.Copy(r.Stdout, shell.Stdout)
	output.Wait()
	return api.Exit{Code: shell.Wait()}, context.Cause(ctx)
}

func steer(ctx context.Context, shell *running.Shell, events <-chan api.Event) {
	for {
		select {
		case <-ctx.Done():
			shell.Close()
			return
		case event := <-events:
			if event.Resize != nil {
				_ = shell.Resize(isolate.WindowSize(*event.Resize)) // Pipes have no size.
			}
			if sig := unix.SignalNum(event.Signal); sig != 0 {
				shell.Signal(sig)
			}
		}
	}
}
