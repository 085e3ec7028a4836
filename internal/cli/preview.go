package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func repoPreview(s *session) *cobra.Command {
	cmd := command[api.PreviewParams, api.Preview]{Operation: api.RepoPreview, show: func(w io.Writer, preview api.Preview) {
		if preview.URL == "" {
			fmt.Fprintf(w, "Links to %s that were revoked: %d\n", preview.Name, preview.Revoked)
			return
		}
		fmt.Fprintln(w, preview.URL) // Alone, for $(...).
		fmt.Fprintf(s.stderr, "Whoever has this link can open %s until %s UTC.\n", preview.Name, utcText(preview.Expires))
	}}.cobra(s)
	cmd.MarkFlagsOneRequired("port", "revoke")
	cmd.MarkFlagsMutuallyExclusive("ttl", "revoke")
	return cmd
}
