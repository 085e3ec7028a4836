package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

// approvalsSocket is in a stand-alone proxy's folder for approvals.
const approvalsSocket = "approvals.sock"

func approvalCommands(s *session) *cobra.Command {
	cmd := group("approval", "Answer the calls that a rule wants a person to approve",
		command[api.ApprovalListParams, []api.Approval]{Operation: api.ApprovalList, show: showApprovals}.cobra(s),
		command[api.ApprovalID, api.Approval]{Operation: api.ApprovalShow, show: showApproval}.cobra(s),
		command[api.ApprovalGrantParams, api.Approval]{Operation: api.ApprovalGrant, show: showAnswer}.cobra(s),
		command[api.ApprovalID, api.Approval]{Operation: api.ApprovalRefuse, show: showAnswer}.cobra(s),
		command[api.ApprovalID, api.Approval]{Operation: api.ApprovalRevoke, show: showAnswer}.cobra(s),
		command[api.ApprovalWaitParams, api.Approval]{Operation: api.ApprovalWait, show: showAnswer, perform: s.waitForAnswer}.cobra(s),
	)
	cmd.Example = "  bulkhead approval list\n  bulkhead approval list --proxy /run/proxy/approvals"
	cmd.PersistentFlags().Func("proxy", "ask the stand-alone proxy that was started with --approvals `DIR`, and not the daemon", func(dir string) error {
		s.socket = filepath.Join(dir, approvalsSocket)
		return nil
	})
	return cmd
}

func (s *session) waitForAnswer(ctx context.Context, params api.ApprovalWaitParams) (answer api.Approval, err error) {
	s.progress("wait for a person to answer")
	patience, isLimited := api.ParseSpan(params.Timeout)
	due := time.Now().Add(patience)
	var giveUp <-chan time.Time
	if isLimited {
		giveUp = time.After(patience)
	}
	err = s.acrossRestarts(ctx, giveUp, func(conn io.ReadWriteCloser) error {
		if isLimited {
			params.Timeout = max(0, time.Until(due)).String()
		}
		answer, err = api.ApprovalWait.Call(ctx, conn, params, s.attachments())
		return err
	})
	return answer, err
}

func localTime(moment time.Time) string { return moment.Local().Format(time.DateTime) }

func showApprovals(w io.Writer, list []api.Approval) {
	if len(list) == 0 {
		fmt.Fprintln(w, "No request waits for an answer, and no grant is in force.")
		return
	}
	rows := [][]string{{"ID", "STATE", "ASKER", "REPO", "CALL", "WHY"}}
	for _, a := range list {
		var reasons []string
		for _, reason := range a.Reasons {
			reasons = append(reasons, reason.Message)
		}
		call := fmt.Sprintf("%s %.60s", a.Operation, a.Target)
		rows = append(rows, []string{a.ID, string(a.State), a.Asker.String(), cmp.Or(a.Repo, "-"), call, fmt.Sprintf("%.200s", strings.Join(reasons, "; "))})
	}
	table(w, rows)
}

func showApproval(w io.Writer, a api.Approval) {
	rows := [][]string{
		{"Request", a.ID}, {"State", stateText(a)}, {"Asked by", a.Asker.String()}, {"Asked at", localTime(a.AskedAt)},
		{"Repo", cmp.Or(a.Repo, "-")}, {"Call", strings.TrimSpace(a.Operation + " " + a.Target)},
	}
	for _, reason := range a.Reasons {
		rows = append(rows, []string{"Why", reason.Message + " [" + reason.Rule + "]"}, []string{"--for covers", "that rule on " + cmp.Or(reason.Target, a.Repo, "any target")})
	}
	table(w, rows)
	detail := jsontext.Value(a.Detail)
	_ = detail.Indent(jsontext.WithIndent("  ")) // What is not JSON is shown as it is.
	fmt.Fprintf(w, "%s\n", detail)
}

func showAnswer(w io.Writer, a api.Approval) { fmt.Fprintf(w, "%s: %s\n", a.ID, oneLine(stateText(a))) }

func stateText(a api.Approval) string {
	switch {
	case a.State == api.ApprovalGranted && a.Timed:
		return "granted by " + a.AnsweredBy + " until " + localTime(a.Until)
	case a.State == api.ApprovalGranted:
		return "granted by " + a.AnsweredBy + " for one call"
	case a.State == api.ApprovalUsed:
		return "granted by " + a.AnsweredBy + ", and used"
	case a.State == api.ApprovalRefused, a.State == api.ApprovalRevoked:
		return string(a.State) + " by " + a.AnsweredBy
	default:
		return string(a.State)
	}
}
