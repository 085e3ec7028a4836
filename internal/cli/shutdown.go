package cli

import (
	"context"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func shutdownCommand(s *session) *cobra.Command {
	return command[api.None, api.None]{Operation: api.Shutdown, perform: func(ctx context.Context, none api.None) (api.None, error) {
		conn, err := s.connect(ctx)
		if err != nil {
			return none, err
		}
		return none, s.awaitingDaemonExit(conn, func() error {
			_, err := api.Shutdown.Call(ctx, conn, none, s.attachments())
			return err
		})
	}}.cobra(s)
}
