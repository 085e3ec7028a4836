package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

// exporting is `repo export`. Everything is written here, with the caller's rights.
type exporting struct {
	*session
	to, toDocker string
}

func repoExport(s *session) *cobra.Command {
	e := &exporting{session: s}
	cmd := command[api.ExportParams, api.Export]{Operation: api.RepoExport, perform: e.perform, show: e.show}.cobra(s)
	cmd.Flags().StringVar(&e.to, "to", "", "a new `folder` for what is in /repo")
	cmd.Flags().StringVar(&e.toDocker, "to-docker", "", "also copy the volumes and images to the Docker at this `socket` (root only)")
	require(cmd, "to")
	return cmd
}

func (e *exporting) perform(ctx context.Context, params api.ExportParams) (result api.Export, err error) {
	if e.to, err = filepath.Abs(e.to); err != nil {
		return result, err
	}
	list := params
	list.ListOnly, params.Docker = true, e.toDocker != ""
	if result, err = call(ctx, e.session, api.RepoExport, list, e.attachments()); err != nil {
		return result, err
	}
	if !params.Docker {
		if len(result.Volumes) > 0 {
			e.warn("the volumes are not exported; to get them, add --to-docker")
		}
		result.Volumes, result.Images, result.Containers = []string{}, []string{}, []string{}
	}
	if !params.WithSecrets && len(result.Secrets) > 0 {
		e.warn("the files have references in place of " + strings.Join(result.Secrets, ", ") + "; for the values, add --with-secrets as root")
		result.Secrets = []string{}
	}
	return result, e.receive(ctx, params, result)
}

func (e *exporting) show(w io.Writer, result api.Export) {
	fmt.Fprintf(w, "exported %s to %s (volumes: %d, images: %d, secrets: %d)\n", result.Name, oneLine(e.to), len(result.Volumes), len(result.Images), len(result.Secrets))
	if e.toDocker != "" {
		host := e.toDocker
		if absolute, err := filepath.Abs(host); err == nil && !strings.Contains(host, "://") {
			host = "unix://" + absolute
		}
		fmt.Fprintf(w, "Start it with: cd %s && docker -H %s compose up -d\n", shellescape.Quote(e.to), shellescape.Quote(host))
	}
}
