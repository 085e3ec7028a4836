package daemon

import (
	"cmp"
	"context"
	"io"
	"path/filepath"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/stack"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/reference"
	"bulkhead/isolate"
)

func (d *daemon) create(ctx context.Context, r *request, p api.CreateParams) (api.Repo, error) {
	size, sizeErr := parseSize(cmp.Or(p.Size, api.DefaultSize))
	ttl, ttlErr := parseTTL(p.TTL)
	allowed, egressErr := d.egress.Sets.Parse(p.AllowEgress)
	if err := cmp.Or(sizeErr, ttlErr, egressErr); err != nil {
		return api.Repo{}, err
	}
	if p.TTL != "" && !p.Scratch {
		return api.Repo{}, fault.Errorf(fault.Usage, "a grand never expires").Try("Leave out --ttl, or add --scratch")
	}
	if p.StandIns && !p.Scratch {
		return api.Repo{}, fault.Errorf(fault.Usage, "a grand has the real credentials").Try("Leave out --stand-ins, or add --scratch")
	}
	options := forkctl.CreateOptions{Private: p.Private, Name: p.Name, Size: size, Unencrypted: p.NoEncrypt, Scratch: p.Scratch, StandIns: p.StandIns, Project: p.Project, TTL: ttl, AllowEgress: allowed}
	for _, text := range p.Grant {
		grant := api.ParseGrant(text)
		options.Grants = append(options.Grants, isolate.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly})
	}
	if p.Seeded {
		options.Synced = func() { r.Reach(api.InputStored) }
		options.Seed = func() io.Reader {
			r.Progress("receive the folder")
			r.Reach(api.InputWanted)
			return r.Stdin
		}
	}
	repo, err := d.repos.Create(ctx, r.job, options)
	if err != nil {
		return api.Repo{}, err
	}
	adviseRecoveryKey(r)
	return describe(repo), nil
}

func up(ctx context.Context, r *request, _ api.Named) (api.Repo, error) {
	if err := upOrOfferOldContainers(ctx, r); err != nil {
		return api.Repo{}, err
	}
	return r.inspect(ctx, r.repo), nil
}

func down(ctx context.Context, r *request, p api.DownParams) (api.Repo, error) {
	err := r.repo.Down(ctx, r.job, p.Unmount)
	return describe(r.repo), err
}

func (d *daemon) fork(ctx context.Context, r *request, p api.ForkParams) (api.Fork, error) {
	ttl, ttlErr := parseTTL(p.TTL)
	allowed, egressErr := d.egress.Sets.Parse(p.AllowEgress)
	if err := cmp.Or(ttlErr, egressErr); err != nil {
		return api.Fork{}, err
	}
	at, err := resolveCheckpoint(r.repo, p.At)
	if err != nil {
		return api.Fork{}, err
	}
	repo, err := r.repo.Fork(ctx, r.job, forkctl.ForkOptions{
		Private: p.Private, Tag: p.Tag, NoStart: p.NoStart, At: at, TTL: ttl, AllowEgress: allowed, Admit: d.admitFork(ctx, r, r.repo, p),
	})
	if err != nil {
		return api.Fork{}, err
	}
	result := api.Fork{Repo: r.inspect(ctx, repo), EmptySecrets: r.emptySecrets(repo)}
	for _, step := range r.job.Steps {
		result.Steps = append(result.Steps, api.Step{Name: step.Name, Seconds: step.Duration.Seconds()})
	}
	return result, nil
}

func (d *daemon) list(_ context.Context, r *request, p api.ListParams) ([]api.Repo, error) {
	repos, listed := []api.Repo{}, d.repos.List
	if p.Trash {
		listed = d.repos.Trash
	}
	var seen []*forkctl.Repo
	for _, repo := range listed() {
		if r.sees(repo.Name()) && (r.caller.ConfinedTo == "" || !p.Trash) {
			repos, seen = append(repos, describe(repo)), append(seen, repo)
		}
	}
	r.warnAboutSpace(d.repos.Shortage(), seen...)
	d.warnAboutFreeze(r)
	return repos, nil
}

func status(ctx context.Context, r *request, _ api.Named) (api.Repo, error) {
	r.warnAboutSpace(r.repo.Shortage(), r.repo)
	return r.inspect(ctx, r.repo), nil
}

func env(_ context.Context, r *request, _ api.Named) (api.Env, error) {
	state, err := r.repo.Secrets.Load()
	return api.Env{DockerHost: "unix://" + r.repo.Docker.Path(), Secrets: running.SecretVariables(state, reference.Prefix)}, err
}

func grant(ctx context.Context, r *request, p api.GrantParams) (_ api.Repo, err error) {
	if path := filepath.Clean(p.Path); p.Revoke {
		err = r.repo.Grants.Revoke(ctx, r.job, path)
	} else {
		err = r.repo.Grants.Grant(ctx, r.job, isolate.Grant{Path: path, ReadOnly: p.ReadOnly})
	}
	return describe(r.repo), err
}

func remove(ctx context.Context, r *request, p api.DeleteParams) (api.Deleted, error) {
	if p.Confirm != p.Name && (p.Confirm != "" || r.repo.Record().Kind.IsGrand()) {
		problem := "is a grand (production) repo, and deleting it needs its name confirmed"
		if p.Confirm != "" {
			problem = "is not the name given to --confirm"
		}
		return api.Deleted{}, fault.Errorf(fault.Usage, "%s %s", p.Name, problem).
			Try("To move it to the trash", "bulkhead", "repo", "delete", "--name", p.Name, "--confirm", p.Name)
	}
	if !p.Purge {
		inTrash, err := r.repo.Delete(ctx, r.job)
		return api.Deleted{Name: p.Name, InTrash: inTrash}, err
	}
	if r.repo.Record().Kind.IsGrand() {
		return api.Deleted{}, fault.Errorf(fault.Usage, "%s is a grand (production) repo, which always goes to the trash first", p.Name).
			Try("Leave out --purge. Root can then run", "bulkhead", "repo", "purge", "--name", p.Name, "--confirm", p.Name)
	}
	return api.Deleted{Name: p.Name}, r.repo.Purge(ctx, r.job)
}

// describe asks nothing of the repo's cell.
func describe(repo *forkctl.Repo) api.Repo {
	record, status := repo.Record(), repo.Status()
	described := api.Repo{
		Name: record.Name, Kind: factsOf(repo).Kind, State: status.State, Health: string(status.Health), GUID: record.GUID, Parent: record.Parent,
		NetworkID: record.NetworkID, Socket: repo.Docker.Path(), Size: record.Size, Encrypted: record.Encrypted,
		Created: record.Created, Occupied: status.Occupied, Expires: status.Deadline, Ports: []api.Port{},
		Backup: api.BackupStatus(record.Backup), Owner: ownerOf(record), SharedWith: sharedWith(record),
		Mirror: mirrorStatus(repo), ClosedFor: repo.ClosedFor(),
	}
	if record.Kind == catalog.Mirror {
		described.Kind = string(catalog.Mirror)
	}
	if !record.Trashed.IsZero() {
		described.State, described.Socket = "deleted", ""
	}
	for _, grant := range record.Grants {
		described.Grants = append(described.Grants, api.Grant{Path: grant.Path, ReadOnly: grant.ReadOnly})
	}
	for _, mapping := range status.Ports {
		port := api.Port{Container: mapping.Container, Protocol: mapping.Protocol, Port: mapping.Published.Port(), ContainerPort: mapping.Private.Port()}
		if mapping.Err != nil {
			port.Error = mapping.Err.Error()
		} else {
			port.Host = mapping.Host.String()
		}
		described.Ports = append(described.Ports, port)
	}
	return described
}

// inspect is describe with the containers. A dockerd that does not answer is
// worth a warning, not the failure of an operation that has succeeded.
func (r *request) inspect(ctx context.Context, repo *forkctl.Repo) api.Repo {
	containers, err := repo.Containers(ctx)
	if err != nil {
		r.Warn("its dockerd did not list the containers: " + err.Error())
	}
	described := describe(repo)
	described.Failures = r.failuresOf(ctx, repo, containers)
	if cell := repo.Cell.Running(); cell != nil {
		described.NewerPrograms = cell.Process().NewerPrograms()
	}
	described.StandIns, described.Inherited = standInsOf(repo)
	for _, c := range containers {
		described.Containers = append(described.Containers, api.Container{Name: stack.Name(c), Image: c.Image, State: string(c.State), Status: c.Status})
	}
	return described
}
