package daemon

import (
	"context"
	_ "embed"
	"os"
	"strings"
	"sync"
	"text/template"

	"golang.org/x/net/netutil"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
	"bulkhead/internal/share"
	"bulkhead/isolate"
)

const (
	sandboxShare = "sandboxes"
	// maxSandboxCalls bounds the daemon's memory that one sandbox can take.
	maxSandboxCalls = 8
	// userPath has what pip, npm and Go install in the home, and Go's own usual place.
	userPath = api.SandboxHome + "/.local/bin:" + api.SandboxHome + "/go/bin:" + isolate.SandboxPath + ":/usr/local/go/bin"
	npmrc    = "/etc/npmrc"
)

//go:embed agent-note.md
var noteText string

var (
	note         = template.Must(template.New("note").Parse(noteText))
	terminalType = lazy.Regexp(`^[\w.+-]{1,64}$`)
)

// userSandbox describes the sandbox of a person or an agent, which has more than that of a hook.
func (d *daemon) userSandbox(repo *forkctl.Repo, screen api.Screen, argv ...string) (isolate.SandboxSpec, error) {
	var text strings.Builder
	self, err := os.Executable()
	if err == nil {
		err = note.Execute(&text, factsOf(repo))
	}
	spec := isolate.SandboxSpec{
		Argv: argv, Client: self, Terminal: (*isolate.WindowSize)(screen.Terminal),
		Env: []string{"PATH=" + userPath, "BULKHEAD_NOTE=" + api.AgentNote, "NPM_CONFIG_GLOBALCONFIG=" + npmrc},
		Files: map[string]string{
			api.AgentNote: text.String(),
			npmrc:         "prefix=" + api.SandboxHome + "/.local\naudit=false\nupdate-notifier=false\n" + d.mirrors.NPM,
			// Debian has pip refuse even --user, to protect packages that are read-only here.
			"/etc/pip.conf": "[global]\nbreak-system-packages = true\n" + d.mirrors.Pip,
		},
	}
	if screen.Terminal != nil && terminalType.MatchString(screen.Term) {
		spec.Env = append(spec.Env, "TERM="+screen.Term)
	}
	return spec, err
}

// openShell starts a sandbox. release gives back its share of the daemon's descriptors.
func (r *request) openShell(ctx context.Context, spec isolate.SandboxSpec) (_ *running.Shell, release func(), _ error) {
	release, ok := r.repo.Cell.Descriptors(sandboxShare).Take(share.Sandbox)
	if !ok {
		return nil, nil, fault.Errorf(fault.Busy, "%s has as many shells and commands open as its share of the daemon allows", r.repo.Name()).
			Try("End some, and try again", "bulkhead", "term", "list")
	}
	shell, err := r.repo.Entry.OpenShell(ctx, r.job, spec)
	if err != nil {
		release()
	}
	return shell, release, err
}

// serveSandbox answers the `bulkhead` in a sandbox, which is known by the listener that it reached.
// It has an agent's rights whoever opened the sandbox, since any code in the repo can run it.
func (d *daemon) serveSandbox(ctx context.Context, shell *running.Shell, repo *forkctl.Repo, owner caller.Identity) (stop func()) {
	identity := owner.AsAgent("a sandbox")
	identity.ConfinedTo, identity.Override = repo.Name(), caller.Override{}
	ctx, cancel := context.WithCancel(ctx)
	listener := netutil.LimitListener(shell.Control, maxSandboxCalls)
	var calls sync.WaitGroup
	calls.Go(func() {
		for conn := range share.Connections(listener.Accept) {
			calls.Go(func() { d.serve(ctx, conn, identity) })
		}
	})
	return func() {
		cancel()
		listener.Close()
		calls.Wait()
	}
}
