package forkctl

import (
	"context"
	"fmt"
	"path"
	"slices"

	"bulkhead/forkctl/hooks"
	"bulkhead/isolate/plan"
)

// hookCommand needs the image mounted. Hook files that cannot be told are a failure of the hook.
func (r *Repo) hookCommand(ctx context.Context, hook hooks.Hook) ([]string, error) {
	files, err := hooks.Find(ctx, r.inImage(workingDir))
	if err == nil {
		err = r.refuseUploadedHooks(files)
	}
	if err != nil && ctx.Err() == nil {
		return nil, &HookError{hook, 1, err.Error()}
	}
	return hook.Command(files), err
}

// refuseUploadedHooks fails for a hook file in a subfolder that a container keeps its data in, where
// whoever can upload a file to the application could have put it.
func (r *Repo) refuseUploadedHooks(files []string) error {
	below := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return path.Dir(file) == "." })
	if len(below) == 0 {
		return nil
	}
	inventory, err := inventoryAt(r.inImage(dataDir))
	for _, file := range below {
		if file = path.Join(plan.WorkingDir, file); slices.Contains(inventory.Data, path.Dir(file)) {
			return fmt.Errorf("%q is in a folder that a container writes to, and is not run; remove it, or bind the folder read-only", file)
		}
	}
	return err
}
