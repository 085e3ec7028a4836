package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func freezeCommand(s *session, operation api.Operation[api.FreezeParams, api.Frozen]) *cobra.Command {
	cmd := command[api.FreezeParams, api.Frozen]{Operation: operation, show: showFrozen}.cobra(s)
	cmd.Use += " [NAME]"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !cmd.Flags().Changed("name") {
			return nil
		}
		err := argumentOrFlag("name")(cmd, args)
		if err == nil && cmd.Flag("name").Value.String() == "" { // An unset variable must not stand for everything.
			err = errors.New("the repo's name is empty")
		}
		return err
	}
	return cmd
}

func showFrozen(w io.Writer, frozen api.Frozen) {
	switch {
	case frozen.All:
		fmt.Fprintln(w, "All agents are frozen, until `bulkhead thaw`.")
	case len(frozen.Repos) > 0:
		fmt.Fprintf(w, "Agents are frozen in %s, until `bulkhead thaw`.\n", strings.Join(frozen.Repos, ", "))
	default:
		fmt.Fprintln(w, "Nothing is frozen.")
	}
}
