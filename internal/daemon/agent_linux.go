package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/internal/agent"
	"bulkhead/internal/agent/store"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

const maxAgentInput = 1 << 20

func (d *daemon) runAgent(ctx context.Context, r *request, p api.AgentParams) (api.Exit, error) {
	var input api.AgentInput
	decoder := json.NewDecoder(io.LimitReader(r.Stdin, maxAgentInput))
	if err := decoder.Decode(&input); err != nil || len(p.Argv) == 0 {
		return api.Exit{}, fault.Errorf(fault.Usage, "an agent needs a command, and an environment of at most 1 MiB").Try("See how it is used", "bulkhead", "agent", "--help")
	}
	r.Stdin = io.MultiReader(decoder.Buffered(), r.Stdin)
	// env looks the command up on the sandbox's PATH, and says so if it is not there.
	spec, err := d.userSandbox(r.repo, p.Screen, append([]string{"env", "--"}, p.Argv...)...)
	if err != nil {
		return api.Exit{}, err
	}
	spec.Env = slices.Concat(spec.Env, input.Env, []string{"BULKHEAD_AGENT=1", "PATH=" + strings.Join(append(p.Path, userPath), ":")})
	spec.Tools, spec.Links = map[string]string{agent.StockProgram: agent.StockScript}, p.Links
	// With nothing of the caller's in its environment, the helper can run no other program.
	if spec.Internal = p.Argv[0] == agent.StockProgram && len(input.Env)+len(p.Path)+len(p.Links) == 0; spec.Internal {
		spec.Env = append(spec.Env, "PATH="+isolate.SandboxPath)
	}
	var note sessionNote
	if p.Programs != "" {
		if note.Programs = d.programs.Find(r.caller.UID, r.copyName(p.Programs)); note.Programs == "" {
			return api.Exit{}, fault.Errorf(fault.NotFound, "the copy of the agent's program has been removed").Try("Run the command again")
		}
		spec.ReadOnly = map[string]string{api.InstalledPrograms: note.Programs}
	}
	if err := r.repo.Entry.MakePrivate(); err != nil {
		return api.Exit{}, err
	}
	if err := r.scopeLogin(ctx, input.Login); err != nil {
		return api.Exit{}, err
	}
	if p.Command == nil {
		return d.runForCall(ctx, r, spec)
	}
	note.Agent, note.Session.Command = p.Command, p.AuditTarget()
	return d.startSession(ctx, r, spec, note, p.Detach)
}

func (d *daemon) installPrograms(_ context.Context, r *request, p api.InstallParams) (api.None, error) {
	err := d.programs.Add(r.caller.UID, r.copyName(p.Fingerprint), func() io.Reader {
		r.Progress("copy the agent's program")
		r.Reach(api.InputWanted)
		return r.Stdin
	})
	if errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrDiskFull) || errors.Is(err, store.ErrTooMany) {
		err = fault.Errorf(fault.Failed, "%v", err).Try("Have it installed under /usr, where it needs no copy")
	}
	return api.None{}, err
}

// copyName keeps the copies of each limited SSH key apart from its user's and from other keys', which may run in other repos.
func (r *request) copyName(fingerprint string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", fingerprint, r.caller.ForksOf, r.caller.Key))
	return hex.EncodeToString(sum[:16])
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
		return fault.Errorf(fault.Usage, "an agent's keys need a host to go to, and a fork's gateway").Try("See how it is used", "bulkhead", "agent", "--help")
	}
	err = r.repo.Secrets.SetAgentKeys(ctx, r.job, login.Keys, secretsfs.Secret{Hosts: hosts, Exclusive: login.Exclusive, Cleartext: login.Cleartext})
	if errors.Is(err, secretsfs.ErrBadSecret) {
		return fault.Errorf(fault.Usage, "%v", err).Try("See its secrets", "bulkhead", "repo", "secret", "list", "--name", r.repo.Name())
	}
	return err
}
