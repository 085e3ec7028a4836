package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"bulkhead/internal/daemon"
	"bulkhead/internal/doctor"
)

// exitDaemonRunning is how a daemon tells whoever started it that it gave way to another. It is EX_TEMPFAIL.
const exitDaemonRunning = 75

// hostCommands are those that work only where repos run.
func hostCommands(s *session) []*cobra.Command {
	return []*cobra.Command{
		local(proxyCommand(s)),
		local(&cobra.Command{
			Use: "daemon", Short: "Run the daemon in the foreground", Args: cobra.NoArgs,
			Long: "Run the daemon in the foreground.\n\nRoot's first command starts it by itself. Ending it stops no container. It exits with 75 if another is running.",
			RunE: func(cmd *cobra.Command, _ []string) error {
				err := daemon.Run(cmd.Context())
				if errors.Is(err, daemon.ErrRunning) {
					s.exitCode = exitDaemonRunning
					fmt.Fprintln(s.stderr, err)
					return nil
				}
				return err
			},
		}),
	}
}

func checkHere() ([]doctor.Check, error) { return doctor.Run(), nil }
