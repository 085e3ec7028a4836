package daemon

import (
	"context"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/fault"
)

// upOrOfferOldContainers brings a repo up. Until that has worked once, a failure also says how to undo a move.
func upOrOfferOldContainers(ctx context.Context, r *request) error {
	err := r.repo.Up(ctx, r.job)
	if err == nil {
		return r.repo.Transfer.ForgetOldContainers()
	}
	restart := r.repo.Transfer.OldContainersStartCommand()
	if restart == "" || ctx.Err() != nil {
		return err
	}
	name := r.repo.Record().Name
	failure := explain(err, name)
	failure.Next.Options = append(failure.Next.Options, fault.Option{
		Description: "Or bring the old stack back",
		Run:         shellescape.QuoteCommand([]string{"bulkhead", "repo", "down", "--name", name}) + " && " + restart,
	})
	return failure
}
