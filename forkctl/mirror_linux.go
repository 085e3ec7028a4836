package forkctl

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/mirror"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/fault"
)

const maxRefreshError = 2000

var (
	errIsMirror = fault.New(fault.Usage, "is a mirror, in which nothing runs").Try("Fork it", "bulkhead", "repo", "fork", "--parent", fault.Repo, "--tag", "work")
	errNoMirror = fault.New(fault.Usage, "is not a mirror").Try("See how to make one", "bulkhead", "mirror", "create", "--help")
	errNoGrand  = fault.New(fault.Usage, "is not a grand").Try("Name a production repo")
)

// Mirror is a repo that is filled from a source elsewhere. A refresh fills a temporary repo, whose image then replaces its own.
type Mirror struct {
	repo       *Repo
	refreshing atomic.Bool
}

// MirrorOptions describe a new mirror.
type MirrorOptions struct {
	Name        string
	Size        int64
	Unencrypted bool
	Spec        mirror.Spec
	// Every is the pause between refreshes; 0 is no schedule.
	Every time.Duration
}

// CreateMirror makes a mirror with its first copy. After an error, nothing of it remains.
func (m *Manager) CreateMirror(ctx context.Context, job *Job, options MirrorOptions) (_ *Repo, result mirror.Result, _ error) {
	if !namePart.MatchString(options.Name) {
		return nil, result, fmt.Errorf("%q %w", options.Name, errBadName)
	}
	if !options.Unencrypted {
		if err := volume.CanEncrypt(); err != nil {
			return nil, result, err
		}
	}
	spec := options.Spec
	spec.Key = []byte(rand.Text())
	record := catalog.Repo{Name: options.Name, Kind: catalog.Mirror, Intent: catalog.Creating, Size: options.Size, Encrypted: !options.Unencrypted}
	if grand := m.byGUID(spec.RepoGUID); grand != nil { // Its forks take the place of the grand's.
		record.Egress.Limits, record.LineageID = grand.Record().Egress.Limits, grand.Record().LineageID
	}
	created, err := m.createRepo(ctx, job, record, func(ctx context.Context, r *Repo) (err error) {
		return inOrder(
			func() error { return job.Step("make the image", func() error { return r.image.Create(ctx) }) },
			func() error { result, err = r.Mirror.fill(ctx, job, spec, r); return err },
			func() error { spec.Kept = result.Kept; return r.Mirror.store(spec) },
			func() error {
				return r.record.Update(func(record *catalog.Repo) {
					record.Refresh = catalog.Refresh{Source: spec.String(), Every: options.Every, Last: time.Now().UTC()}
				})
			},
			func() error { _, err := r.Preparer.Scan(ctx); return err }, // So that no fork has to.
		)
	})
	return created, result, err
}

// PlanMirror drafts the rules for a source.
func (m *Manager) PlanMirror(ctx context.Context, job *Job, spec mirror.Spec, size int64) (draft string, _ error) {
	spec.Key = []byte(rand.Text())
	err := m.withSource(ctx, job, spec, func(ctx context.Context, source *mirrorSource) (err error) {
		if len(spec.URLs) == 0 {
			draft, err = source.job.Plan(ctx, nil)
			return err
		}
		record := catalog.Repo{Name: "plan:" + checkpoint.RandomID(), Kind: catalog.Mirror, Intent: catalog.Creating, Size: size, Encrypted: volume.CanEncrypt() == nil}
		return m.withNewRepo(ctx, job, record, func(ctx context.Context, r *Repo) error {
			if err = r.image.Create(ctx); err == nil {
				draft, err = source.job.Plan(ctx, &mirrorTarget{repo: r, previous: r, source: source, job: job})
			}
			return err
		})
	})
	return draft, err
}

// Refresh copies the source again, after edit has changed the settings, which stay changed. edit is nil
// for the timer. After an error the mirror has its last copy.
func (o *Mirror) Refresh(ctx context.Context, job *Job, edit func(*mirror.Spec, *time.Duration) error) (result mirror.Result, _ error) {
	r := o.repo
	if r.Record().Kind != catalog.Mirror {
		return result, r.record.Error(errNoMirror)
	}
	err := r.operate(ctx, job, func(ctx context.Context) error {
		every := r.Record().Refresh.Every
		spec, err := o.load()
		if err == nil && edit != nil {
			if err := edit(&spec, &every); err != nil {
				return err
			}
			if err := inOrder(spec.Check, func() error { return o.store(spec) }); err != nil {
				return err
			}
		}
		if err == nil && edit == nil && spec.Rules != nil && spec.Kept == nil { // It would accept whatever a migration has added since.
			err = errors.New("no refresh has succeeded with the new rules yet, and the first must be run by hand")
		}
		o.refreshing.Store(true)
		defer o.refreshing.Store(false)
		note := func(failure string) error {
			return r.record.Update(func(record *catalog.Repo) {
				record.Refresh = catalog.Refresh{Source: cmp.Or(spec.String(), record.Refresh.Source), Every: every, Last: time.Now().UTC(), Error: failure}
			})
		}
		if err = cmp.Or(err, note("it was interrupted")); err == nil { // That stays if the daemon dies.
			result, err = o.refresh(ctx, job, spec)
		}
		if err = withCause(ctx, err); err != nil {
			return errors.Join(err, note(fmt.Sprintf("%.*s", maxRefreshError, fault.Explain(err, r.Name()).Message)))
		}
		return note("")
	})
	return result, err
}

func (o *Mirror) refresh(ctx context.Context, job *Job, spec mirror.Spec) (result mirror.Result, _ error) {
	r, own := o.repo, o.repo.Record()
	record := catalog.Repo{
		Name: own.Name + ":refresh-" + checkpoint.RandomID(), Kind: catalog.Mirror, Intent: catalog.Creating,
		LineageID: own.LineageID, Size: own.Size, Encrypted: own.Encrypted, Egress: own.Egress,
	}
	err := r.m.withNewRepo(ctx, job, record, func(ctx context.Context, next *Repo) (err error) {
		if own.Encrypted {
			if err := r.m.vault.CopyImageKey(own.GUID, next.record.GUID); err != nil {
				return err
			}
		}
		// What other rules let through would stay in the free blocks of a clone.
		if own.Copy.Rules == spec.RulesDigest() {
			next.Preparer.Scans.Store(r.Preparer.Scans.Load())
			err = job.Step("clone", func() error { return r.image.Clone(ctx, own.GUID, next.record.GUID) })
		} else {
			err = job.Step("make the image", func() error { return next.image.Create(ctx) })
		}
		return inOrder(
			func() error { return err },
			func() error { result, err = next.Mirror.fill(ctx, job, spec, r); return err },
			func() error { spec.Kept = result.Kept; return o.store(spec) },
			func() error {
				return job.Step("swap", func() error { return o.swap(context.WithoutCancel(ctx), job, next) })
			},
		)
	})
	if err == nil {
		_, scanErr := r.Preparer.Scan(ctx) // So that no fork has to.
		job.WarnIf(scanErr)
	}
	return result, err
}

// swap is a reset to a checkpoint that is made from next. Forks wait meanwhile, and the next daemon finishes it after a crash.
func (o *Mirror) swap(ctx context.Context, job *Job, next *Repo) error {
	r, filled := o.repo, next.Record()
	staged := catalog.Checkpoint{
		ID: checkpoint.RandomID(), Time: time.Now().UTC(), Stamp: r.record.Now(), Cause: catalog.Routine, Reason: "refresh", Size: filled.Size, Resume: filled.Resume,
	}
	id := r.Checkpoints.ImageID(staged.ID)
	defer r.Preparer.Scans.Pause()() // Before the lock, for which a scan may wait.
	err := r.Checkpoints.Exclusively(func() error {
		err := inOrder(
			func() error { return next.image.Clone(ctx, filled.GUID, id) },
			func() error { return r.m.secrets.Copy(filled.GUID, id) },
			func() error {
				return r.record.Update(func(record *catalog.Repo) {
					record.Checkpoints = append(slices.Clip(record.Checkpoints), staged)
					record.Intent, record.ResetTo, record.Project, record.Copy = catalog.Resetting, staged.ID, filled.Project, filled.Copy
				})
			},
		)
		if err != nil {
			return errors.Join(err, r.m.images.RemoveCopy(ctx, id))
		}
		return r.rollBack(ctx, job)
	})
	for _, old := range r.Record().Checkpoints {
		if err == nil {
			_, err = r.Checkpoints.Forget(ctx, old.ID)
		}
	}
	return err
}

// refreshIfDue is for housekeeping.
func (o *Mirror) refreshIfDue(ctx context.Context) error {
	r := o.repo
	if last := r.Record().Refresh; last.Every == 0 || time.Since(last.Last).Abs() < last.Every || o.refreshing.Load() {
		return nil
	}
	if err := r.m.config.Gatekeeper.Audit("mirror.refresh", r.Name(), ""); err != nil {
		return err
	}
	_, err := o.Refresh(ctx, progress.Unattended(r.Name()), nil)
	return err
}

// IsRefreshing reports whether a refresh is under way.
func (o *Mirror) IsRefreshing() bool { return o.refreshing.Load() }

// CloseFor closes a grand and its forks to members and agents, who are sent to the mirror of that name. "" opens it.
// It stops the forks, which ends the sessions in them.
func (o *Mirror) CloseFor(ctx context.Context, job *Job, name string) error {
	r := o.repo
	if r.Record().Kind != catalog.Grand {
		return r.record.Error(errNoGrand)
	}
	if name != "" {
		if other, err := r.m.Find(name); err != nil {
			return err
		} else if other.Record().Kind != catalog.Mirror {
			return other.record.Error(errNoMirror)
		}
	}
	if err := r.record.Update(func(record *catalog.Repo) { record.ClosedFor = name }); err != nil || name == "" {
		return err
	}
	for _, fork := range r.m.List() {
		if fork != r && fork.Origin() == r && fork.Cell.Running() != nil {
			fork.interrupt("the closing of " + r.Name())
			job.WarnIf(fork.operate(ctx, job, fork.Cell.Stop))
		}
	}
	return nil
}

// ClosedFor names the mirror that stands in for the grand which the repo is, or descends from.
func (r *Repo) ClosedFor() string { return cmp.Or(r.Origin(), r).Record().ClosedFor }

// handDownClosure is for a grand that is about to be destroyed, whose forks must stay closed.
func (o *Mirror) handDownClosure() error {
	name := o.repo.Record().ClosedFor
	if name == "" {
		return nil
	}
	for _, fork := range o.repo.m.ListAll() {
		if fork.Record().Egress.Origin == o.repo.record.GUID {
			if err := fork.record.Update(func(record *catalog.Repo) { record.ClosedFor = name }); err != nil {
				return err
			}
		}
	}
	return nil
}

// Origin returns the repo that was created, and from which this one descends. That may be itself, in the trash, or nil.
func (r *Repo) Origin() *Repo {
	if guid := r.Record().Egress.Origin; guid != "" {
		return r.m.byGUID(guid)
	}
	return r
}

func (o *Mirror) load() (spec mirror.Spec, _ error) {
	plain, err := o.repo.m.vault.MirrorSource(o.repo.record.GUID)
	defer clear(plain)
	if err == nil && json.Unmarshal(plain, &spec) != nil { // The cause may quote a password.
		err = errors.New("the mirror's settings are damaged")
	}
	return spec, err
}

func (o *Mirror) store(spec mirror.Spec) error {
	plain, err := json.Marshal(spec)
	defer clear(plain)
	return cmp.Or(err, o.repo.m.vault.SetMirrorSource(o.repo.record.GUID, plain))
}
