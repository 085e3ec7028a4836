package forkctl

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/moby/moby/client"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/seed"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/lazy"
	"bulkhead/isolate"
	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs"
)

const maxNameLength = 200

var (
	// namePart is a repo's name or a fork's tag.
	namePart    = lazy.Regexp(`^[a-z0-9][a-z0-9._-]{0,62}$`)
	projectName = lazy.Regexp(`^([a-z0-9][a-z0-9_-]{0,254})?$`)
)

// CreateOptions describe a new repo.
type CreateOptions struct {
	Name        string
	Size        int64
	Unencrypted bool
	Scratch     bool
	Project     string
	Grants      []isolate.Grant
	// Private closes a scratch repo to other members from its first moment.
	Private bool
	// TTL is how long a scratch repo lasts; 0 is for ever.
	TTL         time.Duration
	AllowEgress []egress.Rule
	// StandIns takes the credentials out of a scratch repo's seed, as out of a fork.
	StandIns bool
	// Seed, if set, is called once the image is ready, for a stream of package seed.
	Seed func() io.Reader
	// Synced is called when the stream asks for what it has sent to be on disk, and it is.
	Synced func()
}

// Create makes a repo. After an error, nothing of it remains.
func (m *Manager) Create(ctx context.Context, job *Job, options CreateOptions) (*Repo, error) {
	if !namePart.MatchString(options.Name) {
		return nil, fmt.Errorf("%q %w", options.Name, errBadName)
	}
	if !projectName.MatchString(options.Project) {
		return nil, fmt.Errorf("the compose project %q %w", options.Project, errBadName)
	}
	record := catalog.Repo{
		Name: options.Name, Kind: catalog.Grand, Intent: catalog.Creating,
		Size: options.Size, Encrypted: !options.Unencrypted, Project: options.Project, Grants: options.Grants,
	}
	if options.Scratch {
		record.Kind, record.Expires, record.Private = catalog.Scratch, expiryAfter(options.TTL), options.Private
		record.NeedsRekey = options.StandIns
	}
	for i := range record.Grants {
		if err := m.checkGrant(job, record.Kind, &record.Grants[i]); err != nil {
			return nil, err
		}
	}
	if record.Encrypted {
		if err := volume.CanEncrypt(); err != nil {
			return nil, err
		}
	}
	return m.createRepo(ctx, job, record, func(ctx context.Context, r *Repo) error {
		if err := r.Egress.initialize(nil, options.AllowEgress); err != nil {
			return err
		}
		if err := job.Step("make the image", func() error { return r.image.Create(ctx) }); err != nil {
			return err
		}
		if options.Seed != nil {
			if err := job.Step("copy the folder", func() error { return r.Transfer.unpack(ctx, job, options.Seed(), options.Synced) }); err != nil {
				return err
			}
		}
		if options.Scratch && options.StandIns {
			if err := job.Step("replace credentials", func() error {
				// The repo becomes a fork of what it was seeded with.
				if err := m.secrets.Fork(secretsfs.Origin{ID: r.record.GUID, At: r.record.GUID}, r.record.GUID); err != nil {
					return err
				}
				return r.Preparer.Scrub(ctx, nil)
			}); err != nil {
				return err
			}
		}
		if err := job.Step("flush to disk", r.image.Flush); err != nil || !options.Scratch {
			return err
		}
		return job.Step("starting point", func() error { return r.Checkpoints.TakeStartingPoint(ctx) })
	})
}

func (t *Transfer) unpack(ctx context.Context, job *Job, stream io.Reader, synced func()) error {
	r := t.repo
	folder, err := os.OpenRoot(r.image.Path(image.WorkingDir))
	if err != nil {
		return err
	}
	defer folder.Close()
	warnings, err := seed.Unpack(ctx, stream, seed.Target{
		Staging: func() (*os.File, error) {
			if err := os.Mkdir(r.image.Path(image.StagingDir), 0o700); err != nil {
				return nil, err
			}
			return os.Open(r.image.Path(image.StagingDir))
		},
		Origin: r.image.SetOrigin,
		Synced: func() error {
			err := r.image.Flush()
			if err == nil {
				synced()
			}
			return err
		},
		Repo: folder, Secrets: r.Secrets.storeLifted,
		Docker: func(ctx context.Context) (*client.Client, error) {
			cell, err := r.reconcile(ctx, job, lifecycle.Dockerd)
			if err != nil {
				return nil, err
			}
			return cell.Docker.Client, nil
		},
		VolumeRoot: func(name string) (*os.Root, error) {
			return image.FromDataRoot(r.image.Path(""), func(data *dataroot.DataRoot) (*os.Root, error) { return data.OpenVolume(name) })
		},
	})
	for _, warning := range warnings {
		job.Warn(warning)
	}
	if err != nil {
		return err
	}
	if err := os.RemoveAll(r.image.Path(image.StagingDir)); err != nil {
		return err
	}
	defer r.image.EmptyJournal() // Or every fork would replay the import.
	return r.Cell.Stop(ctx)
}
