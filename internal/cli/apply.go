package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func repoApply(s *session) *cobra.Command {
	cmd := command[api.ApplyParams, api.Applied]{Operation: api.RepoApply, show: s.showApplied}.cobra(s)
	cmd.Use += " [PATH]..."
	cmd.Args = restAs("path", cmd.Args)
	return cmd
}

func (s *session) showApplied(w io.Writer, applied api.Applied) {
	showSections(w, []section{
		sectionOf("", []string{"Carried", "File"}, applied.Carried, func(f api.FileChange) []string { return []string{f.Change, pathText(f)} }),
		sectionOf("", []string{"Left behind", "File"}, applied.Held, func(f api.FileChange) []string { return []string{heldText(f), pathText(f)} }),
	})
	switch {
	case applied.Rehearsed:
		fmt.Fprintf(w, "The rehearsal came up, and %s is unchanged.\n", applied.Parent)
		if applied.Rehearsal != "" {
			fmt.Fprintf(w, "Look at it with: %s\n", s.commandLine("repo", "status", "--name", applied.Rehearsal))
		}
	case len(applied.Carried) == 0:
		fmt.Fprintf(w, "There was nothing to carry, and %s is unchanged.\n", applied.Parent)
	default:
		fmt.Fprintf(w, "The files are in %s. Put them to work with: %s\n", applied.Parent, s.commandLine("repo", "up", "--name", applied.Parent))
		fmt.Fprintf(w, "Checkpoint %s has all of %s as it was just before.\n", applied.Checkpoint.ID, applied.Parent)
	}
}
