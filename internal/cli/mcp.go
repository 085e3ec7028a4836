package cli

import (
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/mcp"
)

func mcpServe(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the Model Context Protocol on standard input and output", Args: cobra.NoArgs,
		Long:    "Serve the Model Context Protocol on standard input and output.\n\nIts calls have an agent's rights, whoever starts it.",
		Example: "  claude mcp add bulkhead -- bulkhead mcp serve",
		RunE:    func(cmd *cobra.Command, _ []string) error { return mcp.Serve(cmd.Context(), api.Release, s.connect) },
	}
}
