package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"bulkhead/forkctl/scrub"
	"bulkhead/forkctl/volume"
	"bulkhead/secretsfs"
)

// Scan reports the likely credentials in the repo, and what its forks would get of each.
func (r *Repo) Scan(ctx context.Context) (report *scrub.Report, _ error) {
	if r.Record().Unprepared { // It still holds what its fork hook is to remove.
		return nil, fmt.Errorf("%s has not been started yet: bring it up first", r.name)
	}
	err := r.scans.Run(ctx, func(ctx context.Context) (err error) {
		report, err = r.scan(ctx, nil)
		return err
	})
	return report, err
}

// refreshScan has a running grand scanned in the background now and then, so that a fork finds little left to read.
func (r *Repo) refreshScan() {
	if l := r.running(); l == nil || !l.isOpen() || !r.Record().Kind.IsGrand() || r.Record().Intent != "" {
		return
	}
	r.scans.Refresh(r.m.closing, func(ctx context.Context, pace func()) {
		if _, err := r.scan(ctx, pace); err != nil && ctx.Err() == nil {
			slog.Warn("scan in the background", "repo", r.name, "error", err)
		}
	})
}

func (r *Repo) scan(ctx context.Context, pace func()) (report *scrub.Report, _ error) {
	state, err := r.Secrets()
	if err != nil {
		return nil, err
	}
	options := scrub.Options{Known: state.ForScan(), Began: time.Now(), Explain: true, Pace: pace}
	err = r.readImage(ctx, func(image *os.Root) (err error) {
		var changes volume.Changes
		if report, changes, err = r.scanImage(ctx, image, options); err == nil {
			r.scans.Store(scrub.Baseline{Index: report.Index, Mark: changes.Now})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	open, err := r.unaccepted(state)
	report.AddUnreplaced(open)
	return report, err
}

// scanImage starts from the repo's baseline. The image is the repo's own, or a copy of it.
func (r *Repo) scanImage(ctx context.Context, image *os.Root, options scrub.Options) (_ *scrub.Report, changes volume.Changes, err error) {
	baseline := r.scans.Load()
	if image.Name() == r.inImage("") {
		if changes, err = r.m.pool.ChangesSince(r.guid, image.Name(), baseline.Mark); err != nil {
			return nil, changes, err
		}
	}
	if options.Index = baseline.Index; changes.Inodes != nil {
		options.Changed = changes.Inodes.Has
	}
	report, err := scrub.Scan(ctx, image, options)
	if err != nil {
		return nil, changes, fmt.Errorf("scan %s for credentials: %w", r.name, errors.Join(context.Cause(ctx), err))
	}
	return report, changes, nil
}

// Accept lets forks have the findings with these fingerprints, for as long as their values stay the same.
func (r *Repo) Accept(ctx context.Context, job *Job, fingerprints []string, noOthers bool) error {
	return r.ChangeSecretSettings(ctx, job, func(state *secretsfs.State) error {
		if noOthers {
			state.Accepted = nil
		}
		state.Accepted = slices.Compact(slices.Sorted(slices.Values(append(state.Accepted, fingerprints...))))
		return nil
	})
}

// OpenFindings counts the credentials that a fork got as they were, and that nobody has accepted since,
// for it or for an ancestor. A fork that has not been started is scrubbed now, to find out.
func (r *Repo) OpenFindings(ctx context.Context) (int, error) {
	state, err := r.Secrets()
	if err == nil && r.Record().Unprepared && !state.Scrub.Done {
		job := unattended(r.name)
		if err = r.operate(ctx, job, func(ctx context.Context) error { return r.scrubAtOnce(ctx, nil) }); err == nil {
			state, err = r.Secrets()
		}
	}
	if err != nil {
		return 0, err
	}
	open, err := r.unaccepted(state)
	return len(open), err
}

func (r *Repo) unaccepted(state secretsfs.State) (open []string, err error) {
	open = slices.Clone(state.Unreplaced)
	for holder := r; err == nil && holder != nil && len(open) > 0; holder = holder.parentEvenIfDeleted() {
		state, err = holder.Secrets()
		open = slices.DeleteFunc(open, func(fingerprint string) bool { return slices.Contains(state.Accepted, fingerprint) })
	}
	return open, err
}
