package cli

import (
	"os"

	"github.com/spf13/cobra"

	"bulkhead/internal/fault"
	"bulkhead/internal/sshentry"
)

func sshServerCommands(s *session) []*cobra.Command {
	return []*cobra.Command{{
		Use: "sshd", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if sandboxRepo() == "" {
				return fault.Errorf(fault.Usage, "this server asks for no login, and so runs only in a sandbox").Try("Set ssh up", "bulkhead", "term", "ssh-config")
			}
			s.releaseSignals()
			return sshentry.Serve(os.Stdin, os.Stdout)
		},
	}}
}
