package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/policy"
	"bulkhead/proxy"
)

const (
	inputVersion = 1
	viaControl   = audit.ViaControl
	// useDocker is the operation of connecting to a repo's Docker socket.
	useDocker = "repo.docker"
)

// repoInput is the input of bulkhead.repo; rego/repo has its schema.
type repoInput struct {
	Version   int             `json:"version"`
	Operation string          `json:"operation"`
	Caller    caller.Identity `json:"caller"`
	// Repo is empty for an operation on no repo, or on one that does not exist.
	Repo   repoFacts   `json:"repo"`
	Params any         `json:"params"`
	Egress egressFacts `json:"egress"`
}

type repoFacts struct {
	Name      string `json:"name"`
	Kind      string `json:"kind"`
	Parent    string `json:"parent"`
	CreatedBy uint32 `json:"created_by"`
	Private   bool   `json:"private"`
	// OpenFindings is counted only where an agent would get them.
	OpenFindings int `json:"open_findings"`
}

func factsOf(repo *forkctl.Repo) repoFacts {
	if repo == nil {
		return repoFacts{}
	}
	record := repo.Record()
	if record.Kind.IsGrand() {
		record.Kind = catalog.Grand
	}
	return repoFacts{Name: record.Name, Kind: string(record.Kind), Parent: record.Parent, CreatedBy: record.CreatedBy, Private: record.Private}
}

// authorize judges a call, and records it if it is refused or makes a change.
// It returns the event as recorded.
func (d *daemon) authorize(ctx context.Context, input repoInput, event audit.Event, effect api.Effect) (audit.Event, *api.Error) {
	input.Version = inputVersion
	decision := d.policies.of(input.Repo.Name).repo.Decide(ctx, input)
	if decision.Allowed && input.Repo.OpenFindings == 0 {
		var err error
		if input.Repo.OpenFindings, err = d.countOpenFindings(ctx, input); err != nil {
			return event, explain(err, input.Repo.Name)
		} else if input.Repo.OpenFindings > 0 {
			decision = d.policies.of(input.Repo.Name).repo.Decide(ctx, input)
		}
	}
	event = event.Judged(decision)
	if !decision.Allowed {
		d.note(event)
		return event, refusal(decision)
	}
	if effect != api.Reads {
		if err := d.record(event); err != nil {
			return event, api.Errorf(api.CodeFailed, "a change that cannot be recorded is refused: %v", err).
				Try("Free space for the audit log", "df", "-h", api.Root())
		}
	}
	return event, nil
}

// record puts a change on disk, which must come before it is made.
func (d *daemon) record(event audit.Event) error {
	return errors.Join(d.audit.Append(event), d.audit.Sync())
}

// note records an event about a call that has failed anyway.
func (d *daemon) note(event audit.Event) {
	// A flood must not spill over into the daemon's own log.
	if err := d.audit.Append(event); err != nil && !errors.Is(err, audit.ErrFlood) && !errors.Is(err, audit.ErrFull) {
		slog.Error("audit", "error", err)
	}
}

// refusal turns each hint into a remedy. A hint may end in ": COMMAND".
func refusal(decision policy.Decision) *api.Error {
	var messages []string
	for _, violation := range decision.Violations {
		messages = append(messages, violation.Message)
	}
	refused := api.Errorf(api.CodeDenied, "%s", strings.Join(messages, "; "))
	for _, violation := range decision.Violations {
		if violation.Hint != "" {
			description, command, _ := strings.Cut(violation.Hint, ": ")
			refused.Next.Options = append(refused.Next.Options, api.Option{Description: description, Run: command})
		}
	}
	return refused
}

// guard puts the Docker proxy behind a door.
func (d *daemon) guard(door forkctl.Door) io.Closer {
	facts := factsOf(door.Repo)
	repo := proxy.Repo{Name: facts.Name, Kind: facts.Kind}
	for _, grant := range door.Repo.Record().Grants {
		repo.Grants = append(repo.Grants, proxy.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly})
	}
	server := proxy.New(proxy.Config{
		Dial:           door.Dial,
		Policy:         func() *policy.Policy { return d.policies.forDoor(door) },
		Identify:       func(conn net.Conn) (proxy.Caller, error) { return d.admit(door, conn) },
		Repo:           repo,
		Audit:          d.audit,
		Limits:         d.dockerLimits.of(door.Repo),
		ResolveBind:    door.Repo.ResolveBind,
		ReplaceSecrets: door.Repo.ReplaceSecrets,
		BeforeChange:   door.Repo.BeforeChange,
		AfterStart:     door.Repo.AfterStart,
	})
	go func() {
		if err := server.Serve(door.Listener); err != nil {
			slog.Debug("a Docker socket closed", "repo", facts.Name, "error", err)
		}
	}()
	return server
}

// admit says who is at a door. On the host's socket, that is up to the kernel and policy.
func (d *daemon) admit(door forkctl.Door, conn net.Conn) (proxy.Caller, error) {
	if door.Caller != nil {
		return *door.Caller, nil
	}
	identity, err := d.identify(conn)
	if err != nil {
		return proxy.Caller{}, err
	}
	who := proxyCaller(identity, forkctl.ViaSocket)
	input := repoInput{Operation: useDocker, Caller: identity, Repo: factsOf(door.Repo), Params: api.None{}}
	event := audit.Event{Caller: audit.CallerOf(who), Repo: input.Repo.Name, Operation: useDocker}
	event, refused := d.authorize(context.Background(), input, event, api.Reads)
	if refused != nil {
		return proxy.Caller{}, errors.New(refused.Sentence())
	}
	d.closeWhenRefused(conn, input, event)
	return who, noteVisitor(door.Repo, identity, api.RepoDocker.Info)
}

func proxyCaller(identity caller.Identity, via string) proxy.Caller {
	who := proxy.Caller{UID: identity.UID, GID: identity.GID, PID: identity.PID, Agent: identity.Agent, AgentBy: identity.AgentBy, Via: via}
	if identity.Override.State == caller.Verified {
		who.AgentBy += ", with an override"
	}
	return who
}
