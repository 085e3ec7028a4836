package daemon

import (
	"context"
	"io"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
)

func export(ctx context.Context, r *request, p api.ExportParams) (api.Export, error) {
	var stream io.Writer
	if !p.ListOnly {
		stream = r.Stdout
	}
	contents, err := r.repo.Transfer.Export(ctx, r.job, stream, forkctl.ExportOptions{Docker: p.Docker, Secrets: p.WithSecrets})
	result := api.Export{
		Name: p.Name, Project: r.repo.Record().Project, Volumes: []string{}, Containers: []string{},
		Images: append([]string{}, contents.Images...), Secrets: append([]string{}, contents.Secrets...),
	}
	for _, v := range contents.Volumes {
		result.Volumes = append(result.Volumes, v.Name)
	}
	for _, placeholder := range contents.Placeholders {
		result.Containers = append(result.Containers, placeholder.Name)
	}
	return result, err
}
