package daemon

import (
	"cmp"
	"context"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/isolate"
)

// connect makes a session of what has a terminal or is detached. Anything else is part of
// its client's pipeline, and ends with it. So does all that an agent runs in a grand.
func (d *daemon) connect(ctx context.Context, r *request, p api.TermParams) (api.Exit, error) {
	argv := []string{"bash"}
	if p.Command != "" {
		argv = append(argv, "-c", "--", p.Command)
	} else if p.Detach && p.Terminal == nil { // A shell would end with its input.
		p.Screen = api.Screen{Terminal: &api.WindowSize{Rows: 24, Columns: 80}, Term: "xterm-256color"}
	}
	spec, err := d.userSandbox(r.repo, p.Screen, argv...)
	if err != nil {
		return api.Exit{}, err
	}
	if !p.Detach && (p.Terminal == nil || r.caller.Agent && r.repo.Record().Kind.IsGrand()) {
		return d.runForCall(ctx, r, spec)
	}
	var note sessionNote
	note.Session.Command = cmp.Or(p.AuditTarget(), "bash")
	return d.startSession(ctx, r, spec, note, p.Detach)
}

// runForCall gives a command the call's streams and signals, and ends it with the call.
func (d *daemon) runForCall(ctx context.Context, r *request, spec isolate.SandboxSpec) (api.Exit, error) {
	shell, release, err := r.openShell(ctx, spec)
	if err != nil {
		return api.Exit{}, err
	}
	defer release()
	defer shell.Close()
	defer d.serveSandbox(ctx, shell, r.repo, r.caller)()
	r.Reach(api.Connected)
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
