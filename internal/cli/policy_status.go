package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

// withPolicyStatus adds `status` to the policy group, and makes it what the group does alone.
func withPolicyStatus(s *session, policyGroup *cobra.Command) *cobra.Command {
	status := command[api.PolicyStatusParams, api.PolicyInForce]{Operation: api.PolicyStatus, show: showPolicies}.cobra(s)
	policyGroup.AddCommand(status)
	policyGroup.RunE = status.RunE
	return policyGroup
}

func showPolicies(w io.Writer, inForce api.PolicyInForce) {
	if inForce.Failure != "" {
		fmt.Fprintf(w, "THE LATEST POLICY IS NOT IN FORCE: %s\n\n", inForce.Failure)
	}
	fmt.Fprintf(w, "In force since %s\n", inForce.Loaded.Local().Format(time.DateTime))
	if inForce.Bundle != nil {
		fmt.Fprintf(w, "With the bundle of revision %q\n", *inForce.Bundle)
	}
	for _, scope := range inForce.Scopes {
		fmt.Fprintf(w, "\n%s: %s\n", cmp.Or(scope.Repo, "The host"), cmp.Or(strings.Join(scope.Folders, ", "), "no files"))
		rows := [][]string{{"JUDGES", "PRESET", "HASH"}}
		for _, loaded := range scope.Policies {
			rows = append(rows, []string{loaded.Judges, loaded.Preset, fmt.Sprintf("%.12s", loaded.Hash)})
		}
		table(w, rows)
	}
}
