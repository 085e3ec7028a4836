package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/policy"
	"bulkhead/policy/recording"
)

type replayResult struct {
	Requests int `json:"requests"`
	// Unsure counts the requests that lack a value which the policy may read.
	Unsure  int                 `json:"unsure"`
	Changed []recording.Verdict `json:"changed"`
}

func policyReplay(s *session) *cobra.Command {
	var source policy.Source
	var failOnChange bool
	cmd := &cobra.Command{
		Use: "replay FILE", Short: "List the recorded verdicts that a policy would change", Args: cobra.ExactArgs(1),
		Long:    "List the recorded verdicts that a policy would change.\n\nFILE is what `bulkhead proxy --record` wrote.",
		Example: "  bulkhead proxy --listen unix:///run/ci.sock --record requests.jsonl\n  bulkhead policy replay requests.jsonl --policy ./candidate",
		RunE: func(cmd *cobra.Command, args []string) error {
			candidate, err := policy.Load(cmd.Context(), source)
			if err != nil {
				return err
			}
			result := replayResult{Changed: []recording.Verdict{}}
			if err = replayFile(cmd.Context(), s, args[0], candidate, result.add); result.Requests > 0 {
				report(s, result, showReplay) // What came before a torn last line is still worth seeing.
			}
			if err == nil && failOnChange && len(result.Changed) > 0 {
				return fmt.Errorf("%d verdicts would change", len(result.Changed))
			}
			return err
		},
	}
	candidateFlags(cmd, &source)
	cmd.Flags().BoolVar(&failOnChange, "fail-on-change", false, "exit with 1 if a verdict would change")
	return cmd
}

func (r *replayResult) add(v recording.Verdict) {
	r.Requests++
	if len(v.Unsure) > 0 {
		r.Unsure++
	}
	if v.Allowed != v.WasAllowed {
		r.Changed = append(r.Changed, v)
	}
}

func showReplay(w io.Writer, result replayResult) {
	allowed := 0
	for _, v := range result.Changed {
		if v.Allowed {
			allowed++
		}
		fmt.Fprintf(w, "request %d: now ", v.Number)
		showVerdict(w, v.Operation, v.Target, v.Decision)
	}
	fmt.Fprintf(w, "%d requests: %d newly denied, %d newly allowed, %d unsure\n", result.Requests, len(result.Changed)-allowed, allowed, result.Unsure)
}
