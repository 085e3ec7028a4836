package forkctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/hooks"
)

// lastWords is how long a destroyed fork's Docker clients have to learn why.
const lastWords = 2 * time.Second

// destroyIfUnfit takes the result of an operation. A fork whose fork hook has
// failed holds what the hook was to remove, so it is not kept for another try.
func (r *Repo) destroyIfUnfit(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*HookError](err); !ok || failure.Hook != hooks.Fork || !r.Record().Unprepared || r.gone.Load() {
		return err
	}
	if socket := r.socket; socket != nil {
		r.socket = nil
		defer time.AfterFunc(lastWords, func() { socket.Close() })
	}
	if undone := errors.Join(r.intend(catalog.Deleting), r.destroy(context.WithoutCancel(ctx))); undone != nil {
		return errors.Join(err, undone)
	}
	r.unfit = fmt.Errorf("%w; %s was destroyed", err, r.name)
	return r.unfit
}
