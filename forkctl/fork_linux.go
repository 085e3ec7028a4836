package forkctl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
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
	// visit takes the place of the start, for a fork of a fork that is an exact copy: not scrubbed
	// again, with the same secrets, and with no egress. It must fail, which removes the copy.
	visit func(context.Context, *Repo) error
}

// Fork never changes r, whose writes wait only for a moment. After an error, nothing of the fork remains.
func (r *Repo) Fork(ctx context.Context, job *Job, options ForkOptions) (*Repo, error) {
	name := r.name + ":" + options.Tag
	if !namePart.MatchString(options.Tag) || len(name) > maxNameLength {
		return nil, fmt.Errorf("%q %w", options.Tag, ErrBadName)
	}
	parent := r.Record()
	record := catalog.Repo{
		Name: name, Kind: catalog.Fork, Intent: catalog.Forking, Unprepared: options.visit == nil,
		Parent: parent.Name, ParentGUID: parent.GUID, LineageID: parent.LineageID,
		Size: parent.Size, Encrypted: parent.Encrypted, Project: parent.Project,
		Resume: parent.Resume, Withheld: slices.Clone(parent.Withheld),
	}
	record.Expires, record.Private = expiryAfter(options.TTL), options.Private
	source := r.guid
	if options.At != "" {
		checkpoint, err := r.FindCheckpoint(options.At)
		if err != nil {
			return nil, err
		}
		source, record.Size, record.Resume = r.imageOf(checkpoint), checkpoint.Size, checkpoint.Resume
	}
	for _, grant := range parent.Grants {
		record.Withheld = append(record.Withheld, grant.Path)
	}
	return r.m.bringForth(ctx, job, record, func(ctx context.Context, fork *Repo) error {
		if options.visit != nil {
			if err := r.cloneTo(ctx, source, fork); err != nil {
				return err
			}
			if err := r.m.secrets.Copy(source, fork.guid); err != nil {
				return err
			}
			return options.visit(ctx, fork)
		}
		if err := fork.firstEgress(r, options.AllowEgress); err != nil {
			return err
		}
		if err := r.scanBeforeFirstFork(ctx, job, options); err != nil {
			return err
		}
		fork.scans.Store(r.scans.Load())
		err := job.step("clone", func() error {
			if source == r.guid && !options.NoStart {
				if err := r.settleJournal(); err != nil {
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
		_, err = fork.start(ctx, job)
		return err
	})
}

// scanBeforeFirstFork waits for a running repo's first scan, which forks that come at once would otherwise each repeat.
func (r *Repo) scanBeforeFirstFork(ctx context.Context, job *Job, options ForkOptions) error {
	if options.NoStart || r.scans.Load().Index != nil || r.running() == nil || r.Record().Unprepared {
		return nil
	}
	job.Progress("scan for credentials")
	_, _ = r.Scan(ctx) // The fork's own scan is the one that counts.
	return context.Cause(ctx)
}

// scrubFork leaves a fork that is not started as it is, unless it has masks or must be admitted.
func (r *Repo) scrubFork(ctx context.Context, job *Job, fork *Repo, options ForkOptions) error {
	state, err := fork.scrubState()
	if err != nil || options.NoStart && options.Admit == nil && len(state.Scrub.Masks) == 0 {
		return err
	}
	origin := &r.scans
	if options.At != "" {
		origin = nil
	}
	if err := job.step("replace credentials", func() error { return fork.scrubAtOnce(ctx, origin) }); err != nil || options.Admit == nil {
		return err
	}
	open, err := fork.OpenFindings(ctx)
	if err != nil {
		return err
	}
	return options.Admit(open)
}

func (r *Repo) cloneTo(ctx context.Context, source string, fork *Repo) error {
	r.history.RLock()
	defer r.history.RUnlock()
	if err := r.whole(); err != nil {
		return err
	}
	if r.Record().Encrypted {
		if err := r.m.vault.CopyImageKey(r.guid, fork.guid); err != nil {
			return err
		}
	}
	origin := secretsfs.Origin{ID: r.guid, At: source, Unprepared: r.Record().Unprepared, Grand: r.Record().Kind.IsGrand()}
	if err := r.m.secrets.Fork(origin, fork.guid); err != nil {
		return err
	}
	return r.cloneImage(ctx, source, fork.guid)
}
