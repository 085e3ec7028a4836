package daemon

import (
	"context"

	"bulkhead/forkctl"
	"bulkhead/forkctl/gitfetch"
	"bulkhead/forkctl/review"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

func fetch(ctx context.Context, r *request, p api.Named) (api.None, error) {
	if r.repo.Record().Unprepared {
		return api.None{}, fault.Errorf(fault.Usage, "%s has never been started, so it has no work to fetch", p.Name).
			Try("Work in it", "bulkhead", "term", "connect", "-r", p.Name)
	}
	secrets, err := r.repo.Secrets.Load()
	if err != nil {
		return api.None{}, err
	}
	_, err = r.repo.Review.Diff(ctx, r.job, forkctl.DiffOptions{FilesOnly: true, Files: func(ctx context.Context, files *review.Files) error {
		return gitfetch.Serve(ctx, files, r.repo.Record().GUID, secrets.Drawn(), r.Stdin, r.Stdout)
	}})
	return api.None{}, err
}
