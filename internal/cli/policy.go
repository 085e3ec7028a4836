package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/policy"
)

func policyCommand(s *session) *cobra.Command {
	return group("policy", "Show the policies in force, and check, test and try out your own Rego", local(policyCheck(s)), local(policyTest(s)), local(policyEval(s)), local(policyReplay(s)))
}

func presetFlag(cmd *cobra.Command, preset *string) {
	cmd.Flags().StringVar(preset, "preset", "tenant", "the Docker preset that the files add to: "+strings.Join(policy.Presets(policy.Docker), ", "))
}

func policyCheck(s *session) *cobra.Command {
	var preset string
	cmd := &cobra.Command{
		Use: "check PATH...", Short: "Compile a policy against the schemas of its input", Args: cobra.MinimumNArgs(1),
		Example: "  bulkhead policy check ./policy",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := policy.Check(cmd.Context(), preset, paths); err != nil {
				return err
			}
			report(s, api.None{}, func(w io.Writer, _ api.None) { fmt.Fprintln(w, "ok") })
			return nil
		},
	}
	presetFlag(cmd, &preset)
	return cmd
}

func policyTest(s *session) *cobra.Command {
	var preset string
	var minimum float64
	cmd := &cobra.Command{
		Use: "test PATH...", Short: "Check a policy, and run its _test.rego files with coverage", Args: cobra.MinimumNArgs(1),
		Example: "  bulkhead policy test ./policy --min-coverage 100",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := policy.Check(cmd.Context(), preset, paths); err != nil {
				return err
			}
			result, err := policy.RunTests(cmd.Context(), paths)
			if err != nil {
				return err
			}
			count := outcomes(result)
			if count["pass"]+count["fail"] == 0 {
				return fmt.Errorf("no test ran; put rules named test_… in a _test.rego file in %s", strings.Join(paths, " or "))
			}
			switch report(s, result, showTests); {
			case count["fail"] > 0:
				return fmt.Errorf("%d of %d tests failed", count["fail"], len(result.Tests))
			case result.Coverage < minimum:
				return fmt.Errorf("coverage is below %g%%", minimum)
			}
			return nil
		},
	}
	presetFlag(cmd, &preset)
	cmd.Flags().Float64Var(&minimum, "min-coverage", 0, "fail if less than this `percentage` of the policy's lines ran")
	return cmd
}

func outcomes(result policy.TestReport) map[string]int {
	count := map[string]int{}
	for _, test := range result.Tests {
		count[test.Outcome]++
	}
	return count
}

func showTests(w io.Writer, result policy.TestReport) {
	for _, test := range result.Tests {
		if test.Outcome != "pass" {
			fmt.Fprintf(w, "%s %s:%d %s\n", strings.ToUpper(test.Outcome), test.File, test.Line, test.Name)
			for line := range strings.Lines(test.Output) {
				fmt.Fprintln(w, " ", strings.TrimSpace(line))
			}
		}
	}
	for _, place := range result.NotCovered {
		fmt.Fprintln(w, "not covered:", place)
	}
	count := outcomes(result)
	fmt.Fprintf(w, "%d passed, %d failed, %d skipped; %.1f%% of lines covered\n", count["pass"], count["fail"], count["skip"], result.Coverage)
}
