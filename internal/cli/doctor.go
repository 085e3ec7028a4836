package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/doctor"
	"bulkhead/internal/fault"
	"bulkhead/internal/machine"
)

func doctorCommand(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check that a host has what Bulkhead needs", Args: cobra.NoArgs,
		Example: "  sudo bulkhead doctor\n  bulkhead -m prod doctor",
		RunE:    func(*cobra.Command, []string) error { return runDoctor(s) },
	}
}

// check does not go through the daemon, which may be what cannot start.
func (s *session) check() ([]doctor.Check, error) {
	if s.remote.name == "" {
		return checkHere()
	}
	m, err := machine.Find(s.remote.name)
	if err != nil {
		return nil, err
	}
	cmd, err := m.Command("bulkhead doctor -o json")
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	var answer api.Envelope[[]doctor.Check]
	if start := bytes.IndexByte(output, '{'); start < 0 || json.Unmarshal(output[start:], &answer) != nil || len(answer.Data) == 0 {
		return nil, m.Failure(err, complaints.String())
	}
	return answer.Data, nil
}

func runDoctor(s *session) error {
	checks, err := s.check()
	if err != nil {
		return err
	}
	report(s, checks, showChecks)
	failure := fault.Errorf(fault.Unsupported, "this host cannot run repos yet")
	for _, check := range checks {
		if check.Problem != "" && check.Without == "" {
			failure.Next.Options = append(failure.Next.Options, fault.Option{Description: "For " + check.Name, Run: check.Fix})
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
