package cli

import (
	"github.com/spf13/cobra"

	"bulkhead/internal/daemon"
	"bulkhead/internal/doctor"
)

// hostCommands are those that work only where repos run.
func hostCommands(s *session) []*cobra.Command {
	return []*cobra.Command{
		local(proxyCommand(s)),
		local(&cobra.Command{
			Use: "daemon", Short: "Run the daemon in the foreground", Args: cobra.NoArgs,
			Long: "Run the daemon in the foreground.\n\nRoot's first command starts it by itself. Ending it stops no container.",
			RunE: func(cmd *cobra.Command, _ []string) error { return daemon.Run(cmd.Context()) },
		}),
	}
}

func checkHere() ([]doctor.Check, error) { return doctor.Run(), nil }
