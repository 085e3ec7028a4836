// Package prepare turns a clone into a fork that is safe to enter: it scans for the parent's
// credentials, replaces them with stand-ins, applies masks, and makes the first start, which re-keys the databases.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/scrub"
	"bulkhead/forkctl/volume"
	"bulkhead/secretsfs"
)

// Preparer scans one repo and, if that is a new fork, prepares it.
type Preparer struct {
	// Scans has the index of where credentials occur, and runs one scan at a time.
	Scans scrub.Cache

	record  *catalog.Handle
	image   *image.Image
	history *checkpoint.History
	secrets *secretsfs.Store
	// ancestors lists the repo's parent, its parent and so on, including those in the trash.
	ancestors func() []catalog.Repo
	// atScrub keeps the baseline from before the starting point, which later scans replace in Scans.
	atScrub scrub.Cache
	// scrubbed is what the last Scrub applied.
	scrubbed *secretsfs.Scrub
}

// New returns the Preparer of a repo.
func New(record *catalog.Handle, of *image.Image, history *checkpoint.History, ancestors func() []catalog.Repo) *Preparer {
	return &Preparer{record: record, image: of, history: history, secrets: of.Store.Secrets, ancestors: ancestors}
}

// Scan reports the likely credentials in the repo, and what its forks would get of each.
func (p *Preparer) Scan(ctx context.Context) (report *scrub.Report, _ error) {
	if p.record.Get().Unprepared { // It still holds what its fork hook is to remove.
		return nil, fmt.Errorf("%s has not been started yet: bring it up first", p.record.Name)
	}
	err := p.Scans.Run(ctx, func(ctx context.Context) (err error) {
		report, err = p.scan(ctx, nil)
		return err
	})
	return report, err
}

// ScanInBackground starts a slow scan now and then, so that a fork finds little left to read.
func (p *Preparer) ScanInBackground(ctx context.Context) {
	p.Scans.Refresh(ctx, func(ctx context.Context, pace func()) {
		if _, err := p.scan(ctx, pace); err != nil && ctx.Err() == nil {
			slog.Warn("scan in the background", "repo", p.record.Name, "error", err)
		}
	})
}

func (p *Preparer) scan(ctx context.Context, pace func()) (report *scrub.Report, _ error) {
	state, err := p.secrets.Load(p.record.GUID)
	if err != nil {
		return nil, err
	}
	options := scrub.Options{Known: state.ForScan(), Began: time.Now(), Explain: true, Pace: pace}
	err = p.history.ReadPresent(ctx, func(root *os.Root) (err error) {
		report, _, err = p.scanRoot(ctx, root, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	open, err := p.Unaccepted(state)
	report.AddUnreplaced(open)
	return report, err
}

// scanRoot reads what has changed since the repo's baseline, and makes the result the new baseline. root is the repo's image, or a copy of it.
func (p *Preparer) scanRoot(ctx context.Context, root *os.Root, options scrub.Options) (_ *scrub.Report, changes volume.Changes, err error) {
	baseline := p.Scans.Load()
	if root.Name() == p.image.Path("") {
		if changes, err = p.image.Store.Pool.ChangesSince(p.record.GUID, root.Name(), baseline.Mark); err != nil {
			return nil, changes, err
		}
	}
	if options.Index = baseline.Index; changes.Inodes != nil {
		options.Changed = changes.Inodes.Has
	}
	report, err := scrub.Scan(ctx, root, options)
	if err != nil {
		return nil, changes, fmt.Errorf("scan %s for credentials: %w", p.record.Name, errors.Join(context.Cause(ctx), err))
	}
	p.Scans.Store(scrub.Baseline{Index: report.Index, Mark: changes.Now})
	if p.record.Get().Unprepared {
		p.atScrub.Store(p.Scans.Load())
	}
	return report, changes, nil
}

// Unaccepted returns the credentials that a fork got unchanged, and that nobody has accepted for it or for an ancestor.
func (p *Preparer) Unaccepted(state secretsfs.State) (open []string, err error) {
	if open = slices.Clone(state.Unreplaced); len(open) == 0 {
		return nil, nil
	}
	for _, holder := range append([]catalog.Repo{p.record.Get()}, p.ancestors()...) {
		if state, err = p.secrets.Load(holder.GUID); err != nil {
			break
		}
		open = slices.DeleteFunc(open, func(fingerprint string) bool { return slices.Contains(state.Accepted, fingerprint) })
	}
	return open, err
}
