package forkctl

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/seed"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/lazy"
	"bulkhead/isolate"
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
}

// Create makes a repo. After an error, nothing of it remains.
func (m *Manager) Create(ctx context.Context, job *Job, options CreateOptions) (*Repo, error) {
	if !namePart.MatchString(options.Name) {
		return nil, fmt.Errorf("%q %w", options.Name, ErrBadName)
	}
	if !projectName.MatchString(options.Project) {
		return nil, fmt.Errorf("the compose project %q %w", options.Project, ErrBadName)
	}
	record := catalog.Repo{
		Name: options.Name, Kind: catalog.Grand, Intent: catalog.Creating,
		Size: options.Size, Encrypted: !options.Unencrypted, Project: options.Project, Grants: options.Grants,
	}
	if options.Scratch {
		record.Kind, record.Expires, record.Private = catalog.Scratch, expiryAfter(options.TTL), options.Private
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
	return m.bringForth(ctx, job, record, func(ctx context.Context, r *Repo) error {
		if err := r.firstEgress(nil, options.AllowEgress); err != nil {
			return err
		}
		if err := job.step("make the image", func() error { return r.makeImage(ctx) }); err != nil {
			return err
		}
		if options.Seed != nil {
			if err := job.step("copy the folder", func() error { return r.unpack(ctx, job, options.Seed()) }); err != nil {
				return err
			}
		}
		if options.Scratch && options.StandIns {
			if err := job.step("replace credentials", func() error { return r.scrubSeed(ctx) }); err != nil {
				return err
			}
		}
		if err := job.step("flush to disk", r.flush); err != nil || !options.Scratch {
			return err
		}
		return r.markStartingPoint(ctx, job)
	})
}

func (r *Repo) makeImage(ctx context.Context) (err error) {
	record := r.Record()
	var key []byte
	if record.Encrypted {
		if key, err = r.m.vault.NewImageKey(r.guid); err != nil {
			return err
		}
		defer clear(key)
	}
	if err := r.m.pool.Create(ctx, r.guid, record.Size, key); err != nil {
		return err
	}
	if err := r.mountAnyLayout(ctx); err != nil {
		return err
	}
	return r.layOut()
}

func (r *Repo) unpack(ctx context.Context, job *Job, stream io.Reader) error {
	folder, err := os.OpenRoot(r.inImage(workingDir))
	if err != nil {
		return err
	}
	defer folder.Close()
	warnings, err := seed.Unpack(ctx, stream, seed.Target{
		Staging: r.openStaging, Origin: r.writeOrigin,
		Synced: func() error {
			err := r.flush()
			if err == nil {
				job.Progress(seed.SyncedStep)
			}
			return err
		},
		Repo: folder, Secrets: r.storeLifted,
		Docker: func(ctx context.Context) (*client.Client, error) {
			l, err := r.boot(ctx, job)
			if err != nil {
				return nil, err
			}
			return l.stack.Client, nil
		},
		VolumeRoot: func(name string) (*os.Root, error) {
			data, err := os.OpenRoot(r.inImage(dataDir))
			if err != nil {
				return nil, err
			}
			defer data.Close()
			return data.OpenRoot(filepath.Join("volumes", name, "_data") + "/.") // Without the dot, a FIFO would block.
		},
	})
	for _, warning := range warnings {
		job.Warn(warning)
	}
	if err != nil {
		return err
	}
	if err := os.RemoveAll(r.inImage(stagingDir)); err != nil {
		return err
	}
	defer r.m.pool.EmptyJournal(r.guid, r.inImage("")) // Or every fork would replay the import.
	return r.stop(ctx)
}

// flush makes the image's contents durable, so that the caller may delete the original.
func (r *Repo) flush() error {
	dir, err := os.Open(r.inImage(""))
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}
