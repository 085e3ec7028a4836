package cli

import (
	"fmt"
	"io"

	"bulkhead/internal/api"
)

// showFailures marks each line of a log, so that none can pose as ours.
func showFailures(w io.Writer, failures []api.Failure) {
	for _, failure := range failures {
		fmt.Fprintf(w, "\n%s %s\n", oneLine(failure.Container), oneLine(failure.Problem))
		for _, line := range failure.Log {
			fmt.Fprintf(w, "  | %s\n", oneLine(line))
		}
		for _, option := range failure.Next.Options {
			fmt.Fprintf(w, "hint: %s\n", oneLine(option.String()))
		}
	}
}
