package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"bulkhead/forkctl"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
)

func diff(ctx context.Context, r *request, p api.DiffParams) (api.Diff, error) {
	return compare(ctx, r, p)
}

// compare returns all but the files even with review.ErrTooMuch.
func compare(ctx context.Context, r *request, p api.DiffParams) (api.Diff, error) {
	shown := api.Diff{
		Name: p.Name, Parent: r.repo.Record().Parent,
		Files: []api.FileChange{}, Volumes: []api.VolumeChange{},
	}
	if parent, err := r.repo.Parent(); err == nil {
		shown.ParentIsMirror = parent.Record().Kind == catalog.Mirror
	}
	found, err := r.repo.Review.Diff(ctx, r.job, forkctl.DiffOptions{
		FilesOnly: p.NameOnly, Inspect: !p.NoInspect && !p.NameOnly && !p.Patch,
		Files: func(ctx context.Context, files *review.Files) (err error) {
			if shown.Files, err = describeFiles(ctx, files, p); err == nil && p.Patch {
				shown.Patch, err = patchOf(ctx, files, r.Warn)
			}
			return err
		},
	})
	shown.Digest, shown.Containers, shown.Images = found.Digest, describeObjects(found.Containers), describeObjects(found.Images)
	for _, v := range found.Volumes {
		shown.Volumes = append(shown.Volumes, api.VolumeChange{
			Name: review.Quote(v.Name), Change: v.Kind, Added: v.Added, Modified: v.Modified, Deleted: v.Deleted, Growth: v.Growth,
		})
	}
	if inspected := found.Inspection; inspected != nil {
		shown.Inspection = &api.Inspection{Lines: api.Lines(inspected.Lines), HookChanged: inspected.HookChanged}
		if inspected.Err != nil {
			shown.Inspection.Error = review.Visible(inspected.Err.Error())
		}
	}
	return shown, err
}

func describeObjects(objects []review.Object) []api.ObjectChange {
	described := []api.ObjectChange{}
	for _, o := range objects {
		described = append(described, api.ObjectChange{Name: review.Quote(o.Name), Change: o.Kind, Image: review.Quote(o.Image)})
	}
	return described
}

func describeFiles(ctx context.Context, files *review.Files, p api.DiffParams) ([]api.FileChange, error) {
	described := []api.FileChange{}
	for i, c := range files.Changes {
		if goesWithoutSaying(files.Changes[i:]) {
			continue
		}
		file := describeFile(c)
		if !p.NameOnly {
			lines, err := files.Lines(c)
			if err := errors.Join(err, context.Cause(ctx)); err != nil {
				return []api.FileChange{}, err
			}
			if file.Lines = api.Lines(lines); p.Stat || p.Patch {
				file.Hunks = ""
			}
		}
		described = append(described, file)
	}
	return described, nil
}

// goesWithoutSaying holds if the first change is an ordinary folder that came or went with its files.
func goesWithoutSaying(changes []review.Change) bool {
	c := changes[0]
	return c.IsPlainFolder() && len(describeFile(c).Notes) == 0 && len(changes) > 1 && strings.HasPrefix(changes[1].Path, c.Path+"/")
}

func describeFile(c review.Change) api.FileChange {
	node := c.New
	if !node.Exists() {
		node = c.Old
	}
	file := api.FileChange{Path: review.Quote(c.Path), Change: c.Kind(), Type: node.Type(), Size: node.Size, Carried: api.CarriedAlways, Held: string(c.Hold)}
	if c.Hold.IsFinal() {
		file.Carried = api.CarriedNever
	} else if c.Hold != "" {
		file.Carried = api.CarriedWhenNamed
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			file.Notes = append(file.Notes, fmt.Sprintf(format, args...))
		}
	}
	both, sameType := c.Old.Exists() && c.New.Exists(), c.Old.Type() == c.New.Type()
	usual := map[string]uint32{"file": 0o644, "folder": 0o755}[file.Type]
	note(both && !sameType, "%s -> %s", c.Old.Type(), c.New.Type())
	note(sameType && c.Old.Mode != c.New.Mode, "mode %o -> %o", c.Old.Permissions(), c.New.Permissions())
	note(!sameType && c.New.Exists() && file.Type != "symlink" && c.New.Permissions() != usual, "mode %o", c.New.Permissions())
	note(c.ForeignOwner, "owner %d:%d", c.New.UID, c.New.GID)
	note(both && (c.Old.UID != c.New.UID || c.Old.GID != c.New.GID), "owner %d:%d -> %d:%d", c.Old.UID, c.Old.GID, c.New.UID, c.New.GID)
	note(c.Touched > 0, "%d files", c.Touched)
	note(c.Binary, "binary, %d bytes", node.Size)
	note(c.Long, "too many lines to show, %d bytes", node.Size)
	note(c.Unread, "not read, %d bytes", node.Size)
	return file
}

func patchOf(ctx context.Context, files *review.Files, warn func(string)) (string, error) {
	var patch strings.Builder
	var omitted []string
	for _, c := range files.Changes {
		part, err := files.Patch(c)
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return "", err
		}
		patch.WriteString(part)
		if c.Unread || c.Hold == review.TooDeep {
			omitted = append(omitted, c.Path)
		}
	}
	if len(omitted) > 0 {
		warn("the patch leaves out what is too large or too deep: " + review.Some(omitted))
	}
	return patch.String(), nil
}
