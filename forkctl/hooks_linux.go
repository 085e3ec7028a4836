package forkctl

import (
	"context"

	"bulkhead/forkctl/hooks"
)

// hookCommand needs the image mounted. Hook files that cannot be told are a failure of the hook.
func (r *Repo) hookCommand(ctx context.Context, hook hooks.Hook) ([]string, error) {
	files, err := hooks.Find(ctx, r.inImage(workingDir))
	if err != nil && ctx.Err() == nil {
		return nil, &HookError{hook, 1, err.Error()}
	}
	return hook.Command(files), err
}
