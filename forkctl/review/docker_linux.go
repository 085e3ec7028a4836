package review

import (
	"context"
	"maps"
	"slices"
	"strings"

	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
)

// What became of a file, volume, container or image.
const (
	Added    = "added"
	Deleted  = "deleted"
	Modified = "modified"
	Replaced = "replaced"
	Started  = "started"
	Stopped  = "stopped"
)

// Kind returns Added, Deleted or Modified.
func (c Change) Kind() string {
	switch {
	case !c.Old.Exists():
		return Added
	case !c.New.Exists():
		return Deleted
	default:
		return Modified
	}
}

// Volume counts the files that were touched in one volume.
type Volume struct {
	Name, Kind               string
	Added, Modified, Deleted int
	// Growth is in bytes.
	Growth int64
}

// CompareVolumes reads no file.
func CompareVolumes(ctx context.Context, dataRoots Sides) (volumes []Volume, _ error) {
	var current Volume
	finish := func() {
		if current.Name != "" && current != (Volume{Name: current.Name, Kind: Modified}) {
			volumes = append(volumes, current)
		}
	}
	err := dataRoots.walk(ctx, dataroot.VolumesDir, func(c Change) error {
		if len(volumes) > maxChanges {
			return ErrTooMuch
		}
		isFolder := c.Old.IsFolder() || c.New.IsFolder()
		if !strings.Contains(c.Path, "/") {
			finish()
			if current = (Volume{}); isFolder {
				current = Volume{Name: c.Path, Kind: c.Kind()}
			}
		} else if within(dataroot.VolumesDir+"/"+c.Path, dataroot.VolumePath(current.Name)) && (c.Hold == TooDeep || !isFolder && !c.Old.untouched(c.New)) {
			current.count(c)
		}
		return nil
	})
	finish()
	return volumes, err
}

func (v *Volume) count(c Change) {
	v.Growth += c.New.contentSize() - c.Old.contentSize()
	switch c.Kind() {
	case Added:
		v.Added++
	case Deleted:
		v.Deleted++
	default:
		v.Modified++
	}
}

// Object is a container or a tag that differs, with its image.
type Object struct {
	Name, Kind, Image string
}

// CompareObjects compares containers, or images, by name.
func CompareObjects(before, after map[string]dataroot.Object) (changed []Object) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		old, existed := before[name]
		now, exists := after[name]
		switch {
		case !existed:
			changed = append(changed, Object{name, Added, now.Image})
		case !exists:
			changed = append(changed, Object{name, Deleted, old.Image})
		case old.ID != now.ID:
			changed = append(changed, Object{name, Replaced, now.Image})
		case old.Running && !now.Running:
			changed = append(changed, Object{name, Stopped, now.Image})
		case !old.Running && now.Running:
			changed = append(changed, Object{name, Started, now.Image})
		}
	}
	return changed
}

// WrittenBy returns the paths in the working folder that containers can write to.
func WrittenBy(inventories ...dataroot.Inventory) (written []string) {
	for _, inventory := range inventories {
		for _, source := range inventory.Writable {
			if inside, found := strings.CutPrefix(source, plan.WorkingDir+"/"); found {
				written = append(written, inside)
			} else if source == plan.WorkingDir || source == "/" {
				written = append(written, ".")
			}
		}
	}
	slices.Sort(written)
	return slices.Compact(written)
}
