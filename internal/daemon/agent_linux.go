package daemon

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"text/template"

	"golang.org/x/net/netutil"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/internal/agent"
	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

const (
	maxAgentInput = 1 << 20
	// maxAgentCalls bounds the daemon's memory that one sandbox can take.
	maxAgentCalls = 8
)

//go:embed agent-note.md
var noteText string

var note = template.Must(template.New("note").Parse(noteText))

func (d *daemon) runAgent(ctx context.Context, r *request, p api.AgentParams) (api.Exit, error) {
	var input api.AgentInput
	decoder := json.NewDecoder(io.LimitReader(r.Stdin, maxAgentInput))
	if err := decoder.Decode(&input); err != nil || len(p.Argv) == 0 {
		return api.Exit{}, api.Errorf(api.CodeUsage, "an agent needs a command, and an environment of at most 1 MiB").Try("See how it is used", "bulkhead", "agent", "--help")
	}
	r.Stdin = io.MultiReader(decoder.Buffered(), r.Stdin)
	self, err := os.Executable()
	if err != nil {
		return api.Exit{}, err
	}
	var text strings.Builder
	if err := note.Execute(&text, factsOf(r.repo)); err != nil {
		return api.Exit{}, err
	}
	if err := r.repo.MakePrivate(); err != nil {
		return api.Exit{}, err
	}
	if err := r.scopeLogin(ctx, input.Login); err != nil {
		return api.Exit{}, err
	}
	shell, err := r.openShell(ctx, p.Screen, isolate.SandboxSpec{
		// env looks the command up on the sandbox's PATH, and says so if it is not there.
		Argv:  append([]string{"env", "--"}, p.Argv...),
		Env:   append(input.Env, "BULKHEAD_AGENT=1", "BULKHEAD_NOTE="+api.AgentNote, "PATH="+api.AgentPrograms+":"+isolate.SandboxPath),
		Tools: map[string]string{agent.StockProgram: agent.StockScript},
		Files: map[string]string{api.AgentNote: text.String()}, Links: p.Links, Client: self,
	})
	if err != nil {
		return api.Exit{}, err
	}
	identity := r.caller
	identity.ConfinedTo, identity.Override = r.repo.Name(), caller.Override{}
	defer d.serveSandbox(ctx, shell, identity)()
	return r.attach(ctx, shell)
}

// scopeLogin keeps an agent's keys out of its sandbox.
func (r *request) scopeLogin(ctx context.Context, login api.AgentLogin) error {
	if len(login.Keys) == 0 {
		return nil
	}
	hosts, err := forkctl.ParseHostsOfSecret(login.Hosts)
	if err != nil {
		return err
	}
	if len(hosts) == 0 || r.repo.Record().Kind.IsGrand() {
		return api.Errorf(api.CodeUsage, "an agent's keys need a host to go to, and a fork's gateway").Try("See how it is used", "bulkhead", "agent", "--help")
	}
	err = r.repo.Secrets.SetAgentKeys(ctx, r.job, login.Keys, secretsfs.Secret{Hosts: hosts, Exclusive: login.Exclusive, Cleartext: login.Cleartext})
	if errors.Is(err, secretsfs.ErrBadSecret) {
		return api.Errorf(api.CodeUsage, "%v", err).Try("See its secrets", "bulkhead", "repo", "secret", "list", "--name", r.repo.Name())
	}
	return err
}

// serveSandbox answers the `bulkhead` in a sandbox, which is known by the listener that it reached.
func (d *daemon) serveSandbox(ctx context.Context, shell *running.Shell, identity caller.Identity) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	listener := netutil.LimitListener(shell.Control, maxAgentCalls)
	var calls sync.WaitGroup
	calls.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Go(func() { d.serve(ctx, conn, identity) })
		}
	})
	return func() {
		cancel()
		listener.Close()
		calls.Wait()
	}
}
