package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"path"
	"slices"

	"bulkhead/forkctl/rebuild"
	"bulkhead/internal/fault"
)

// ConflictError lists paths that changed on both sides.
type ConflictError struct {
	Paths []string
}

func (e *ConflictError) Error() string { return "these changed on both sides: " + Some(e.Paths) }

func (e *ConflictError) Unwrap() error {
	return fault.New(fault.Failed, "conflict").Try("Name the other paths to carry only those, or redo the change in a new fork")
}

// Plan is how a choice of changes gets into one working folder.
type Plan struct {
	source Tree
	// Changes have in Old what is there now. Those that are there already are left out.
	Changes []Change
	// WithStandIns are the files in which the fork itself wrote a stand-in, which is carried as it is.
	WithStandIns []string
	// Rebuilt are the services whose build sections change.
	Rebuilt []string
	acls    map[string][]byte
	// merged has the contents of the files that keep real values where the fork has stand-ins.
	merged map[string][]byte
}

// Plan changes nothing. It fails with a ConflictError unless each path in
// target is as it was before, but for stand-ins, or is already as it is to be.
func (f *Files) Plan(ctx context.Context, changes []Change, target Tree, standIns StandIns) (*Plan, error) {
	plan, conflicts, merger := &Plan{source: f.After, merged: map[string][]byte{}}, []string{}, newMerger(standIns)
	folders := map[string]bool{} // Whether a folder will be there.
	for _, c := range changes {
		found, err := target.measure(c)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		dir := path.Dir(c.Path)
		if _, known := folders[dir]; !known {
			holder, err := target.Lstat(dir)
			if err != nil {
				return nil, err
			}
			folders[dir] = holder.IsFolder()
		}
		folders[c.Path] = c.New.IsFolder()
		merged, isMerged, err := merger.reconcile(f, c, target, found)
		switch {
		case err != nil:
			return nil, err
		case isMerged && c.New.sameAttributes(found) && sha256.Sum256(merged) == found.Sum:
		case isMerged:
			c.Old, plan.merged[c.Path] = found, merged
			plan.Changes = append(plan.Changes, c)
		case c.is(found, c.New), found.IsFolder() && c.New.IsFolder() && !c.Old.IsFolder():
		case c.is(found, c.Old) && folders[dir], c.is(found, c.Old) && !c.New.Exists():
			c.Old = found
			plan.Changes = append(plan.Changes, c)
		default:
			conflicts = append(conflicts, c.Path)
		}
	}
	occupied, err := plan.spareFolders(target)
	if conflicts = append(conflicts, occupied...); err == nil && len(conflicts) > 0 {
		err = &ConflictError{conflicts}
	}
	if err == nil {
		plan.WithStandIns, err = merger.check()
	}
	if err == nil {
		err = errors.Join(plan.findACLs(target), plan.findRebuilt(f))
	}
	return plan, err
}

// Paths returns those that the plan changes.
func (p *Plan) Paths() (paths []string) {
	for _, c := range p.Changes {
		paths = append(paths, c.Path)
	}
	return paths
}

func (p *Plan) findRebuilt(f *Files) error {
	for _, c := range p.Changes {
		if c.Hold == ComposeFile && !c.Unread {
			old, now, err := f.contents(c)
			if err != nil {
				return err
			}
			p.Rebuilt = append(p.Rebuilt, rebuild.ChangedServices(old, now)...)
		}
	}
	return nil
}

// measure describes what stands at a change's path, with its Sum if it can be either side.
func (t Tree) measure(c Change) (Node, error) {
	found, err := t.Lstat(c.Path)
	if err != nil || !found.hasContent() || c.Unread || found.Size != c.Old.Size && found.Size != c.New.Size || found.Size > maxFileSize {
		return found, err
	}
	content, err := t.Content(c.Path, found)
	found.Sum = sha256.Sum256(content)
	return found, err
}

// is reports whether what was found is the same as one side of the change.
func (c Change) is(found, side Node) bool {
	if c.Unread {
		return found.untouched(side)
	}
	return found.sameAttributes(side) && (!side.hasContent() || found.Sum == side.Sum)
}

// spareFolders keeps the folders in which the target has files of its own. It
// returns those that something else was to replace.
func (p *Plan) spareFolders(target Tree) (occupied []string, _ error) {
	leaving := map[string]int{}
	var kept []Change
	for _, c := range slices.Backward(p.Changes) {
		if c.Old.IsFolder() && !c.New.IsFolder() {
			entries, err := target.count(c.Path, leaving[c.Path]+1)
			if err != nil {
				return nil, err
			}
			if entries > leaving[c.Path] {
				if c.New.Exists() {
					occupied = append(occupied, c.Path)
				}
				continue
			}
		}
		leaving[path.Dir(c.Path)]++
		kept = append(kept, c)
	}
	slices.Reverse(kept)
	p.Changes = kept
	return occupied, nil
}

// count returns how many entries a folder has, up to limit. What is no folder has none.
func (t Tree) count(unsafePath string, limit int) (int, error) {
	folder, err := t.folderIfAny(unsafePath)
	if folder.File == nil {
		return 0, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		return 0, nil
	}
	return len(names), err
}
