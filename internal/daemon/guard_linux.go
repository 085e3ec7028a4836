package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/ownership"
	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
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
	TimeNS    int64           `json:"time_ns"`
	Caller    caller.Identity `json:"caller"`
	// Repo is empty for an operation on no repo, or on one that does not exist.
	Repo    repoFacts    `json:"repo"`
	Params  any          `json:"params"`
	Egress  egressFacts  `json:"egress"`
	Session sessionFacts `json:"session"`
}

type repoFacts struct {
	Name       string                `json:"name"`
	Kind       string                `json:"kind"`
	Parent     string                `json:"parent"`
	CreatedBy  uint32                `json:"created_by"`
	Key        string                `json:"key"`
	SharedWith []ownership.Principal `json:"shared_with"`
	Private    bool                  `json:"private"`
	// Mirror is set for a mirror, whose Kind is grand. ClosedFor names the one that stands in for a closed grand and its forks.
	Mirror    bool   `json:"mirror"`
	ClosedFor string `json:"closed_for"`
	// SetuidGrants are the writable grants that the host has not mounted nosuid.
	SetuidGrants []string `json:"setuid_grants"`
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
	owners := record.Owners()
	return repoFacts{
		Name: record.Name, Kind: string(record.Kind), Parent: record.Parent,
		CreatedBy: record.CreatedBy, Key: owners.Key, SharedWith: owners.SharedWith, Private: record.Private,
		Mirror: repo.Record().Kind == catalog.Mirror, ClosedFor: repo.ClosedFor(), SetuidGrants: isolate.SetIDPaths(record.Grants),
	}
}

// judged is a call with its verdict.
type judged struct {
	input     repoInput
	event     audit.Event
	approvals []policy.Approval
}

// authorize judges a call, and records it unless it only reads and no rule has anything to say.
// A call that is judged a second time brings the approvals that it holds.
func (d *daemon) authorize(ctx context.Context, input repoInput, event audit.Event, effect api.Effect, held ...policy.Approval) (judged, *fault.Error) {
	input.Version, input.TimeNS = inputVersion, time.Now().UnixNano()
	decision := agentsFrozen
	if !input.Caller.Agent || !d.freezes.Covers(input.Repo.Name) {
		decision = d.policies.of(input.Repo.Name).repo.Decide(ctx, input)
	}
	if (decision.Allowed || len(decision.Asks) > 0) && input.Repo.OpenFindings == 0 {
		var err error
		if input.Repo.OpenFindings, err = d.countOpenFindings(ctx, input); err != nil {
			return judged{}, explain(err, input.Repo.Name)
		} else if input.Repo.OpenFindings > 0 {
			decision = d.policies.of(input.Repo.Name).repo.Decide(ctx, input)
		}
	}
	decision = d.approve(input, event, decision.Under(held, policy.SameRule))
	event = event.Judged(decision)
	var err error
	switch {
	case !decision.Allowed:
		d.note(event)
		return judged{}, refusal(decision)
	case effect != api.Reads:
		err = d.record(event)
	case len(decision.Approvals) > 0:
		err = d.audit.Append(event)
	case len(decision.Trial) > 0:
		d.note(event)
	}
	if err != nil {
		return judged{}, fault.Errorf(fault.Failed, "a change that cannot be recorded is refused: %v", err).
			Try("Free space for the audit log", "df", "-h", api.Root())
	}
	return judged{input, event, decision.Approvals}, nil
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
func refusal(decision policy.Decision) *fault.Error {
	var messages []string
	for _, violation := range decision.Violations {
		messages = append(messages, violation.Message)
	}
	refused := fault.Errorf(fault.Denied, "%s", strings.Join(messages, "; "))
	for _, hint := range remedies(decision) {
		description, command, _ := strings.Cut(hint, ": ")
		refused.Next.Options = append(refused.Next.Options, fault.Option{Description: description, Run: command})
	}
	return refused
}

// ServeDocker puts the Docker proxy behind an endpoint.
func (d *daemon) ServeDocker(endpoint forkctl.DockerEndpoint) io.Closer {
	facts := factsOf(endpoint.Repo)
	repo := proxy.Repo{Name: facts.Name, Kind: facts.Kind}
	for _, grant := range endpoint.Repo.Record().Grants {
		repo.Grants = append(repo.Grants, proxy.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly})
	}
	beforeChange := endpoint.Repo.Docker.BeforeChange
	if facts.Mirror { // It is being filled, and has nothing to checkpoint.
		beforeChange = nil
	}
	server := proxy.New(proxy.Config{
		Dial:           endpoint.Dial,
		Policy:         func() *policy.Policy { return d.policies.forEndpoint(endpoint) },
		Identify:       func(conn net.Conn) (proxy.Caller, error) { return d.admit(endpoint, conn) },
		Repo:           repo,
		Audit:          d.audit,
		Watch:          func(who proxy.Caller, cut func()) (func(), error) { return d.watchForFreeze(facts.Name, who, cut) },
		Approve:        d.approvals.Approve,
		Limits:         d.dockerLimits.of(endpoint.Repo),
		ResolveBind:    endpoint.Repo.Docker.ResolveBind,
		ReplaceSecrets: endpoint.Repo.Docker.ReplaceSecrets,
		BeforeChange:   beforeChange,
		AfterStart:     endpoint.Repo.Docker.AfterStart,
	})
	go func() {
		if err := server.Serve(endpoint.Listener); err != nil {
			slog.Debug("a Docker socket closed", "repo", facts.Name, "error", err)
		}
	}()
	return server
}

// admit says who is at an endpoint. On the host's socket, that is up to the kernel and policy.
func (d *daemon) admit(endpoint forkctl.DockerEndpoint, conn net.Conn) (proxy.Caller, error) {
	if endpoint.Caller != nil {
		return *endpoint.Caller, nil
	}
	identity, err := d.identify(conn)
	if err != nil {
		return proxy.Caller{}, err
	}
	who := proxyCaller(identity, running.ViaSocket)
	input := repoInput{Operation: useDocker, Caller: identity, Repo: factsOf(endpoint.Repo), Params: api.None{}}
	event := audit.Event{Caller: audit.CallerOf(who), Repo: input.Repo.Name, Operation: useDocker}
	call, refused := d.authorize(context.Background(), input, event, api.Reads)
	if refused != nil {
		if identity.Agent {
			refused = withoutSudo(refused)
		}
		return proxy.Caller{}, errors.New(refused.Sentence())
	}
	d.closeWhenRefused(conn, call)
	return who, noteVisitor(endpoint.Repo, identity, api.RepoDocker.Info)
}

func proxyCaller(identity caller.Identity, via string) proxy.Caller {
	who := proxy.Caller{UID: identity.UID, GID: identity.GID, PID: identity.PID, Agent: identity.Agent, AgentBy: identity.AgentBy, Via: via}
	if identity.Override.State == caller.Verified {
		who.AgentBy += ", with an override"
	}
	return who
}
