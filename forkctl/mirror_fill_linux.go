package forkctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path"
	"time"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/mirror"
	"bulkhead/forkctl/mirror/shell"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/running"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
)

// A mirrorSource is a source that is open.
type mirrorSource struct {
	job mirror.Job
	// copy is the temporary copy of a grand, or nil.
	copy *Repo
}

// withSource gives a grand on this host an exact copy, with its secrets and no way out, in which its databases are started.
func (m *Manager) withSource(ctx context.Context, job *Job, spec mirror.Spec, use func(context.Context, *mirrorSource) error) (err error) {
	source := &mirrorSource{job: mirror.Job{Spec: spec, Progress: job.Progress, Warn: job.Warn}}
	at := &source.job.Source
	if spec.Repo == "" {
		if at.Folder, at.Describe = spec.Folder, m.config.DescribeFolder; spec.Docker != "" {
			job.Progress("connect to the source")
			if at.Docker, err = shell.Connect(ctx, spec.Docker); err != nil {
				return err
			}
			defer at.Docker.Close()
		}
		return use(ctx, source)
	}
	grand := m.byGUID(spec.RepoGUID)
	if grand == nil || !grand.Record().Trashed.IsZero() {
		return fault.Errorf(fault.NotFound, "the grand %s, of which this is a mirror, has been deleted", spec.Repo).
			Try("Bring it back from the trash, or delete the mirror and create it again from the repo that has taken its place")
	}
	record, guid, err := grand.recordOfFork(grand.Name()+":mirror-"+checkpoint.RandomID(), "")
	if err != nil {
		return err
	}
	record.Kind, record.Intent = catalog.Mirror, catalog.Creating // Which policy guards as it does the grand.
	return m.withNewRepo(ctx, job, record, func(ctx context.Context, copied *Repo) error {
		var cell *running.Cell
		err := inOrder(
			func() error {
				return job.Step("checkpoint "+grand.Name(), func() error { return grand.cloneTo(ctx, guid, copied) })
			},
			func() error { return m.secrets.Copy(guid, copied.record.GUID) },
			func() (err error) { cell, err = copied.reconcile(ctx, job, lifecycle.Dockerd); return err },
			func() (err error) { // The cell's own client would refuse a reply as long as an image.
				dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return cell.Process().DialDocker(ctx) }
				at.Docker, err = client.New(client.WithHost(client.DefaultDockerHost), client.WithDialContext(dial))
				return err
			},
		)
		if err != nil {
			return err
		}
		defer at.Docker.Close()
		source.copy, at.Folder, at.Checkpoint = copied, plan.WorkingDir, true
		for _, c := range copied.Record().Resume {
			at.Ran = append(at.Ran, c.ID)
		}
		return use(ctx, source)
	})
}

// fill makes a repo that is being created a copy of the source. previous has the secrets and settings of the copy before.
func (o *Mirror) fill(ctx context.Context, job *Job, spec mirror.Spec, previous *Repo) (result mirror.Result, _ error) {
	r, began := o.repo, time.Now().UTC()
	err := r.m.withSource(ctx, job, spec, func(ctx context.Context, source *mirrorSource) (err error) {
		result, err = source.job.Fill(ctx, &mirrorTarget{r, previous, source, job})
		return err
	})
	if err != nil {
		return result, err
	}
	// With nothing to go by, a fork starts all containers, unless a hook knows better.
	resume, dir := result.Running, r.image.Path(image.WorkingDir)
	if files, _ := hooks.Find(ctx, dir); len(resume) == 0 && !hooks.Up.MayBeDefined(dir, files) {
		resume = result.Created
	}
	return result, job.Step("flush to disk", func() error {
		return inOrder(
			func() error { return r.Cell.Stop(ctx) },
			func() error { return r.image.WithDataRoot((*dataroot.DataRoot).DropOutput) },
			func() error { return r.image.SetBarriers(true) },
			r.image.Trim,
			func() error {
				r.image.EmptyJournal()
				return r.record.Update(func(record *catalog.Repo) {
					record.Resume, record.Copy = nil, catalog.Copy{Time: began, Rules: spec.RulesDigest()}
					for _, id := range resume {
						record.Resume = append(record.Resume, catalog.Container{ID: id})
					}
				})
			},
		)
	})
}

// mirrorTarget implements mirror.Target.
type mirrorTarget struct {
	repo, previous *Repo
	source         *mirrorSource
	job            *Job
}

func (t *mirrorTarget) Start(ctx context.Context) (*client.Client, error) {
	cell, err := t.repo.reconcile(ctx, t.job, lifecycle.Dockerd)
	if err != nil {
		return nil, err
	}
	return cell.Docker.Client, t.repo.image.SetBarriers(false) // A crash would remove the repo anyway.
}

func (t *mirrorTarget) Network() (*os.File, error) {
	cell, err := t.cell()
	if err != nil {
		return nil, err
	}
	return cell.Process().Network(), nil
}

func (t *mirrorTarget) cell() (*running.Cell, error) {
	if cell := t.repo.Cell.Running(); cell != nil {
		return cell, nil
	}
	return nil, errors.New("the mirror's dockerd has ended")
}

func (t *mirrorTarget) Open(volume string) (*os.Root, error) {
	if volume == "" {
		return os.OpenRoot(t.repo.image.Path(image.WorkingDir))
	}
	return image.FromDataRoot(t.repo.image.Path(""), func(data *dataroot.DataRoot) (*os.Root, error) { return data.OpenVolume(volume) })
}

func (t *mirrorTarget) ManifestPath() string { return t.repo.image.Path(image.MirrorManifest) }

func (t *mirrorTarget) SetOrigin(project string, aliases seed.Aliases) error {
	if grand := t.source.copy; grand != nil {
		origin, err := grand.image.Origin()
		if err != nil {
			return err
		}
		maps.Copy(aliases, origin.Aliases)
		// Forks of the grand do not get its granted paths. Here they are empty, so that compose can create every container.
		for _, granted := range grand.Record().Withheld {
			aliases[granted] = path.Join(plan.WorkingDir, seed.CopiesDir, granted)
		}
	}
	if !projectName.MatchString(project) {
		return fmt.Errorf("the compose project %q %w", project, errBadName)
	}
	return errors.Join(t.repo.image.SetOrigin(seed.Origin{Aliases: aliases}), t.repo.record.Update(func(record *catalog.Repo) { record.Project = project }))
}

func (t *mirrorTarget) ReplaceCredentials(ctx context.Context, known map[string]string) (credentials []rekey.Credential, _ error) {
	r, grandID := t.repo, ""
	if t.source.copy != nil {
		grandID = t.source.copy.record.GUID
	}
	err := t.job.Step("replace credentials", func() error {
		return inOrder(
			func() error { return r.Cell.Stop(ctx) },
			func() error { return r.m.secrets.Mirror(t.previous.record.GUID, grandID, r.record.GUID, known) },
			func() error { return r.Preparer.Scrub(ctx, nil) },
			func() (err error) { credentials, err = r.Preparer.Credentials(); return err },
		)
	})
	return credentials, err
}

// CreateContainers opens the gateway to registries and package mirrors meanwhile, for pulls and builds.
func (t *mirrorTarget) CreateContainers(ctx context.Context) error {
	sets := t.repo.m.config.Egress.Sets
	wanted, err := sets.Parse([]string{"@registries", "@packages"})
	cell, cellErr := t.cell()
	if err := errors.Join(err, cellErr); err != nil {
		return err
	}
	t.repo.Cell.Fetching.Store(new(sets.Allow(nil, wanted)))
	defer t.repo.Cell.ReviewEgress()
	defer t.repo.Cell.Fetching.Store(nil)
	err = cell.RunHook(ctx, t.job, hooks.Create)
	if failed, ok := errors.AsType[*running.HookError](err); ok {
		return fault.Errorf(fault.Failed, "compose could not create the containers: %s", failed.LastLine).
			Try("The folder must load with nothing but its own files, and pass the policy for forks")
	}
	return err
}

func (t *mirrorTarget) Rekey(ctx context.Context, containers []string) error {
	cell, err := t.cell()
	if err != nil || len(containers) == 0 {
		return err
	}
	return t.job.Step("re-key the databases that came as files", func() error { return t.repo.Preparer.Rekey(ctx, t.job, cell, containers) })
}
