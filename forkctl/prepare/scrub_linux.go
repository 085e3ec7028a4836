package prepare

import (
	"context"
	"errors"
	"os"
	"slices"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/scrub"
	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs"
)

// State is the repo's secret state. That of an unprepared fork includes what its ancestors have masked since it was made.
func (p *Preparer) State() (secretsfs.State, error) {
	state, err := p.secrets.Load(p.record.GUID)
	child := p.record.Get()
	for _, ancestor := range p.ancestors() {
		if err != nil || !child.Unprepared {
			break
		}
		var theirs secretsfs.State
		theirs, err = p.secrets.Load(ancestor.GUID)
		state.Scrub.Masks = slices.Concat(state.Scrub.Masks, theirs.Masks)
		state.Scrub.KeepLogs = state.Scrub.KeepLogs && theirs.KeepLogs
		child = ancestor
	}
	return state, err
}

// InheritMasks stores the ancestors' masks with an unprepared fork, whose parent is about to be destroyed.
func (p *Preparer) InheritMasks() error {
	latest, err := p.State()
	if err != nil || len(latest.Scrub.Masks) == 0 {
		return err
	}
	return p.secrets.Update(p.record.GUID, func(state *secretsfs.State) error {
		state.Scrub.Masks, state.Scrub.KeepLogs = latest.Scrub.Masks, latest.Scrub.KeepLogs
		return nil
	})
}

// Scrub takes the parent's credentials, logs and masked files out of a new fork, whose image is mounted. A later call
// only applies the masks again. parent, if not nil, is told what the scan of the untouched clone found.
func (p *Preparer) Scrub(ctx context.Context, parent *scrub.Cache) error {
	state, err := p.State()
	if err != nil {
		return err
	}
	// Nothing runs in a fork between the two calls of the command that makes it, but its parent may get a mask.
	if last := p.scrubbed; last != nil && p.record.Get().Intent == catalog.Forking && last.KeepLogs == state.Scrub.KeepLogs && slices.Equal(last.Masks, state.Scrub.Masks) {
		return nil
	}
	err = p.image.WithDataRoot(func(root *dataroot.DataRoot) error {
		if err := root.CheckRecords(); err != nil {
			return err
		}
		if state.Scrub.KeepLogs {
			return root.DropRuntimeRecords()
		}
		return errors.Join(root.DropRuntimeRecords(), root.DropOutput())
	})
	if err != nil {
		return err
	}
	err = p.history.ReadPresent(ctx, func(root *os.Root) error {
		if !state.Scrub.Done {
			if err := p.replaceCredentials(ctx, root, state, parent); err != nil {
				return err
			}
		}
		if emptied, err := scrub.EmptyMasked(ctx, root, state.Scrub.Masks); err != nil || !emptied {
			return err
		}
		return p.image.Trim()
	})
	if err == nil {
		p.scrubbed = &state.Scrub
	}
	return err
}

func (p *Preparer) replaceCredentials(ctx context.Context, root *os.Root, state secretsfs.State, parent *scrub.Cache) error {
	// The record is older than the clone. A checkpoint is older still, but its index goes to no other image.
	report, changes, err := p.scanRoot(ctx, root, scrub.Options{Known: state.ForScrub(), Began: p.record.Get().Created})
	if err != nil {
		return err
	}
	if parent != nil {
		parent.Store(scrub.Baseline{Index: report.Index, Mark: changes.Origin})
	}
	state.DrawStandIns(report.Found)
	save := func(done bool) error {
		return p.secrets.Update(p.record.GUID, func(stored *secretsfs.State) error {
			stored.StandIns, stored.Scrub.Done = state.StandIns, done
			stored.Unreplaced = slices.Compact(slices.Sorted(slices.Values(append(stored.Unreplaced, report.Unreplaced()...))))
			return nil
		})
	}
	// A second try must write the same stand-ins. A fork that is still being made gets no second try.
	if !p.record.Get().Intent.EndsInRemoval() {
		if err := save(false); err != nil {
			return err
		}
	}
	if err := report.Replace(ctx, root, state.Replacements()); err != nil {
		return err
	}
	if err := p.image.Flush(); err != nil {
		return err
	}
	return save(true)
}
