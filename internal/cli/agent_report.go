package cli

import (
	"context"
	"fmt"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/api"
)

// agentResult is the data of `bulkhead agent`.
type agentResult struct {
	Repo string `json:"repo"`
	api.Exit
	Next api.Next `json:"next"`
}

// conclude reports on standard error, since standard output is the agent's.
func (a *agentRun) conclude(_ context.Context, repo api.Repo, argv []string, exit api.Exit) error {
	result := agentResult{Repo: repo.Name, Exit: exit}
	offer := func(description string, command ...string) {
		result.Next.Options = append(result.Next.Options, api.Option{Description: description, Run: shellescape.QuoteCommand(command)})
	}
	offer("Go back in", a.again(repo.Name, argv)...)
	offer("Delete it", "bulkhead", "repo", "delete", "--name", repo.Name)
	report(a.session, result, nil)
	if a.format == formatText {
		fmt.Fprintf(a.stderr, "\n%s ended with code %d in %s.\n", oneLine(argv[0]), exit.Code, repo.Name)
		var rows [][]string
		for _, option := range result.Next.Options {
			rows = append(rows, []string{option.Description + ":", option.Run})
		}
		table(a.stderr, rows)
	}
	return nil
}
