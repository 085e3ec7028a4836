package daemon

import (
	"context"

	"bulkhead/internal/api"
)

func prepareSync(ctx context.Context, r *request, p api.SyncParams) (target api.SyncTarget, err error) {
	if !p.Checkpoint {
		target.Written, err = r.repo.Review.Written(ctx)
	} else if r.repo.Record().Kind.IsGrand() {
		taken, err := r.repo.Checkpoints.BeforeFilesChange(ctx, "before sync")
		return api.SyncTarget{Checkpoint: describeCheckpoint(taken)}, err
	}
	return target, err
}
