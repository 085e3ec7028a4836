package forkctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/scrub"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/scan"
)

// CountMasked returns how many files each mask names at present.
func (r *Repo) CountMasked(ctx context.Context, masks []string) (counts map[string]int, err error) {
	if len(masks) == 0 {
		return nil, nil
	}
	err = r.readImage(ctx, func(image *os.Root) (err error) {
		counts, err = scrub.CountMasked(ctx, image, masks)
		return err
	})
	return counts, err
}

// ChangeSecretSettings edits what is sealed beside the values.
func (r *Repo) ChangeSecretSettings(ctx context.Context, job *Job, edit func(*secretsfs.State) error) error {
	return r.operate(ctx, job, func(context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		return r.m.secrets.Update(r.guid, edit)
	})
}

// RefuseStandIn keeps a value that was copied out of a fork from becoming production's.
func (r *Repo) RefuseStandIn(value []byte) error {
	if !r.Record().Kind.IsGrand() {
		return nil
	}
	for _, fork := range r.m.ListAll() {
		if record := fork.Record(); record.Kind.IsGrand() || record.LineageID != r.Record().LineageID {
			continue
		}
		state, _ := fork.Secrets() // One that cannot be read must not keep production from rotating a secret.
		if slices.ContainsFunc(state.Drawn(), func(standIn string) bool {
			return len(standIn) >= scan.ShortestNeedle && bytes.Contains(value, []byte(standIn))
		}) {
			return fmt.Errorf("%w: the value holds a stand-in from the fork %s, which its users know; give production a value of its own", secretsfs.ErrBadSecret, fork.name)
		}
	}
	return nil
}

// parentEvenIfDeleted also looks in the trash. It returns nil if there is none.
func (r *Repo) parentEvenIfDeleted() *Repo {
	guid := r.Record().ParentGUID
	for _, other := range r.m.ListAll() {
		if other.guid == guid && other != r {
			return other
		}
	}
	return nil
}

// scrubState is the fork's state, with what its ancestors have masked since it was made.
func (r *Repo) scrubState() (secretsfs.State, error) {
	state, err := r.Secrets()
	for child := r; err == nil && child.Record().Unprepared; {
		if child = child.parentEvenIfDeleted(); child == nil {
			break
		}
		var ancestor secretsfs.State
		ancestor, err = child.Secrets()
		state.Scrub.Masks = slices.Concat(state.Scrub.Masks, ancestor.Masks)
		state.Scrub.KeepLogs = state.Scrub.KeepLogs && ancestor.KeepLogs
	}
	return state, err
}

// handDownMasks is for a repo that is about to be destroyed, whose unprepared forks could no longer ask it.
func (r *Repo) handDownMasks() error {
	for _, child := range r.m.ListAll() {
		if record := child.Record(); record.ParentGUID != r.guid || !record.Unprepared || record.Intent.EndsInRemoval() {
			continue
		}
		latest, err := child.scrubState()
		if err == nil && len(latest.Scrub.Masks) > 0 {
			err = r.m.secrets.Update(child.guid, func(state *secretsfs.State) error {
				state.Scrub.Masks, state.Scrub.KeepLogs = latest.Scrub.Masks, latest.Scrub.KeepLogs
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scrubAtOnce is scrubImage for a fork whose cell is not about to start.
func (r *Repo) scrubAtOnce(ctx context.Context, origin *scrub.Cache) error {
	if !r.Record().Unprepared || r.running() != nil {
		return nil
	}
	if err := r.mount(ctx); err != nil {
		return err
	}
	if err := r.resumeApply(); err != nil {
		return err
	}
	return r.scrubImage(ctx, origin)
}

// scrubSeed makes a new scratch repo a fork of what it was seeded with.
func (r *Repo) scrubSeed(ctx context.Context) error {
	if err := r.m.secrets.Fork(secretsfs.Origin{ID: r.guid, At: r.guid}, r.guid); err != nil {
		return err
	}
	return r.scrubImage(ctx, nil)
}

// scrubImage takes its parent's credentials from a new fork, whose image is mounted. It can be repeated,
// and then only applies the masks again. origin, if any, is told what the scan of the untouched clone found.
func (r *Repo) scrubImage(ctx context.Context, origin *scrub.Cache) error {
	state, err := r.scrubState()
	if err != nil {
		return err
	}
	err = r.withDataRoot(func(root *dataroot.DataRoot) error {
		if state.Scrub.KeepLogs {
			return root.DropRuntimeRecords()
		}
		return errors.Join(root.DropRuntimeRecords(), root.DropOutput())
	})
	if err != nil {
		return err
	}
	return r.readImage(ctx, func(image *os.Root) error {
		if !state.Scrub.Done {
			if err := r.replaceCredentials(ctx, image, state, origin); err != nil {
				return err
			}
		}
		if emptied, err := scrub.EmptyMasked(ctx, image, state.Scrub.Masks); err != nil || !emptied {
			return err
		}
		return r.trim()
	})
}

func (r *Repo) replaceCredentials(ctx context.Context, image *os.Root, state secretsfs.State, origin *scrub.Cache) error {
	// The record is older than the clone. A checkpoint is older still, but its index goes to no other image.
	report, changes, err := r.scanImage(ctx, image, scrub.Options{Known: state.ForScrub(), Began: r.Record().Created})
	if err != nil {
		return err
	}
	r.scans.Store(scrub.Baseline{Index: report.Index, Mark: changes.Now})
	if origin != nil {
		origin.Store(scrub.Baseline{Index: report.Index, Mark: changes.Origin})
	}
	state.DrawStandIns(report.Found)
	save := func(done bool) error {
		return r.m.secrets.Update(r.guid, func(stored *secretsfs.State) error {
			stored.StandIns, stored.Scrub.Done = state.StandIns, done
			stored.Unreplaced = slices.Compact(slices.Sorted(slices.Values(append(stored.Unreplaced, report.Unreplaced()...))))
			return nil
		})
	}
	// A second try must write the same stand-ins. A fork that is still being made gets none.
	if !r.Record().Intent.EndsInRemoval() {
		if err := save(false); err != nil {
			return err
		}
	}
	if err := report.Replace(ctx, image, state.Replacements()); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	return save(true)
}
