package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/daemon"
	"bulkhead/internal/doctor"
)

// hostCommands are those that work only where repos run.
func hostCommands(s *session) []*cobra.Command {
	return []*cobra.Command{
		{
			Use: "daemon", Short: "Run the daemon in the foreground", Args: cobra.NoArgs,
			Long: "Run the daemon in the foreground.\n\nRoot's first command starts it by itself. Ending it stops no container.",
			RunE: func(cmd *cobra.Command, _ []string) error { return daemon.Run(cmd.Context()) },
		},
		{
			Use: "doctor", Short: "Check that this host has what Bulkhead needs", Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error { return runDoctor(s) },
		},
	}
}

func runDoctor(s *session) error {
	checks := doctor.Run()
	report(s, checks, showChecks)
	failure := api.Errorf(api.CodeUnsupported, "this host cannot run repos yet")
	for _, check := range checks {
		if check.Problem != "" && check.Without == "" {
			failure.Next.Options = append(failure.Next.Options, api.Option{Description: "For " + check.Name, Run: check.Fix})
		}
	}
	if len(failure.Next.Options) == 0 {
		return nil
	}
	return failure
}

func showChecks(w io.Writer, checks []doctor.Check) {
	var rows [][]string
	for _, check := range checks {
		switch {
		case check.Problem == "":
			rows = append(rows, []string{"ok", check.Name})
		case check.Without != "":
			rows = append(rows, []string{"limited", fmt.Sprintf("%s: %s; %s. Fix: %s", check.Name, check.Problem, check.Without, check.Fix)})
		default:
			rows = append(rows, []string{"missing", fmt.Sprintf("%s: %s. Fix: %s", check.Name, check.Problem, check.Fix)})
		}
	}
	table(w, rows)
}
