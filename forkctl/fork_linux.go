package forkctl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/lifecycle"
	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/scrub"
	"bulkhead/secretsfs"
)

// ForkOptions describe a new fork.
type ForkOptions struct {
	Tag string
	// NoStart leaves the fork stopped. It is prepared when it is first used.
	NoStart bool
	// At is the checkpoint to fork; "" is the present.
	At string
	// Private closes the fork to other members from its first moment.
	Private bool
	// TTL is how long the fork lasts; 0 is for ever.
	TTL time.Duration
	// AllowEgress is added to the default.
	AllowEgress []egress.Rule
	// Admit, if set, can refuse the fork for the number of its open findings, before anything runs in it.
	Admit func(openFindings int) error
}

// Fork never changes r, whose writes wait only for a moment. After an error, nothing of the fork remains.
func (r *Repo) Fork(ctx context.Context, job *Job, options ForkOptions) (*Repo, error) {
	name := r.Name() + ":" + options.Tag
	if !namePart.MatchString(options.Tag) || len(name) > maxNameLength {
		return nil, fmt.Errorf("%q %w", options.Tag, errBadName)
	}
	record, source, err := r.recordOfFork(name, options.At)
	if err != nil {
		return nil, err
	}
	record.Unprepared, record.Expires, record.Private = true, expiryAfter(options.TTL), options.Private
	return r.m.createRepo(ctx, job, record, func(ctx context.Context, fork *Repo) error {
		if err := fork.Egress.initialize(r, options.AllowEgress); err != nil {
			return err
		}
		// Forks that come at once would each repeat a running repo's first scan.
		if !options.NoStart && r.Preparer.Scans.Load().Index == nil && r.Cell.Running() != nil && !r.Record().Unprepared {
			job.Progress("scan for credentials")
			if _, _ = r.Preparer.Scan(ctx); ctx.Err() != nil { // The fork's own scan is the one that counts.
				return context.Cause(ctx)
			}
		}
		fork.Preparer.Scans.Store(r.Preparer.Scans.Load()) // Before the clone; see scrub.Baseline.
		err := job.Step("clone", func() error {
			if options.At == "" && !options.NoStart {
				if err := r.image.SettleJournal(); err != nil {
					return err
				}
			}
			return r.cloneTo(ctx, source, fork)
		})
		if err != nil {
			return err
		}
		if err := r.scrubFork(ctx, job, fork, options); err != nil || options.NoStart {
			return err
		}
		_, err = fork.reconcile(ctx, job, lifecycle.Serving)
		return err
	})
}

// recordOfFork returns the record of a new fork of the checkpoint at, or of the present, and the image to clone.
func (r *Repo) recordOfFork(name, at string) (record catalog.Repo, source string, _ error) {
	parent := r.Record()
	record = catalog.Repo{
		Name: name, Kind: catalog.Fork, Intent: catalog.Forking,
		Parent: parent.Name, ParentGUID: parent.GUID, LineageID: parent.LineageID,
		Size: parent.Size, Encrypted: parent.Encrypted, Project: parent.Project,
		Resume: parent.Resume, Withheld: slices.Concat(parent.Withheld, pathsOf(parent.Grants)),
	}
	if !parent.Kind.IsGrand() {
		record.ClosedFor = parent.ClosedFor
	}
	if at == "" {
		return record, parent.GUID, nil
	}
	found, err := r.Checkpoints.Find(at)
	record.Size, record.Resume = found.Size, found.Resume
	return record, r.Checkpoints.ImageID(at), err
}

// cloneTo gives a new fork its parent's key, stand-ins for its secrets, and a clone of source.
func (r *Repo) cloneTo(ctx context.Context, source string, fork *Repo) error {
	return r.Checkpoints.Shared(func() error {
		record, guid := r.Record(), fork.record.GUID
		err := r.record.CheckUsable()
		if err == nil && !record.Copy.Time.IsZero() {
			err = fork.record.Stage(func(own *catalog.Repo) {
				if own.Copy = record.Copy; record.Kind == catalog.Mirror { // It may have been refreshed since the fork's record was made.
					own.Resume, own.Project = record.Resume, record.Project
				}
			})
		}
		if err == nil && record.Encrypted {
			err = r.m.vault.CopyImageKey(record.GUID, guid)
		}
		if err == nil {
			err = r.m.secrets.Fork(secretsfs.Origin{ID: record.GUID, At: source, Unprepared: record.Unprepared, Grand: record.Kind.IsGrand()}, guid)
		}
		if err != nil {
			return err
		}
		return r.image.Clone(ctx, source, guid)
	})
}

// scrubFork leaves a fork that is not started for later, unless it has masks or must be admitted.
func (r *Repo) scrubFork(ctx context.Context, job *Job, fork *Repo, options ForkOptions) error {
	state, err := fork.Preparer.State()
	if err != nil || options.NoStart && options.Admit == nil && len(state.Scrub.Masks) == 0 {
		return err
	}
	parent := &r.Preparer.Scans
	if options.At != "" {
		parent = nil
	}
	if err := job.Step("replace credentials", func() error { return fork.scrubNow(ctx, parent) }); err != nil || options.Admit == nil {
		return err
	}
	open, err := fork.OpenFindings(ctx)
	if err != nil {
		return err
	}
	return options.Admit(open)
}

// scrubNow scrubs a new fork ahead of its first start. It needs opLock held.
func (r *Repo) scrubNow(ctx context.Context, parent *scrub.Cache) error {
	if !r.Record().Unprepared || r.Cell.Running() != nil {
		return nil
	}
	if err := r.Review.mountAndFinishApply(ctx); err != nil {
		return err
	}
	return r.Preparer.Scrub(ctx, parent)
}

// OpenFindings counts the credentials that a fork got unchanged, and that nobody has accepted since,
// for it or for an ancestor. A fork that has not been started is scrubbed now, to find out.
func (r *Repo) OpenFindings(ctx context.Context) (int, error) {
	state, err := r.Secrets.Load()
	if err == nil && r.Record().Unprepared && !state.Scrub.Done {
		if err = r.operate(ctx, progress.Unattended(r.Name()), func(ctx context.Context) error { return r.scrubNow(ctx, nil) }); err == nil {
			state, err = r.Secrets.Load()
		}
	}
	if err != nil {
		return 0, err
	}
	open, err := r.Preparer.Unaccepted(state)
	return len(open), err
}
