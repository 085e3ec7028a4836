package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/fault"
)

const fileHelp = "read this `log` of a stand-alone proxy, or a copy, instead of the daemon's"

func auditLog(s *session) *cobra.Command {
	var file string
	cmd := command[api.AuditParams, []audit.Record]{
		Operation: api.Operation[api.AuditParams, []audit.Record](api.AuditLog),
		perform: func(ctx context.Context, params api.AuditParams) ([]audit.Record, error) {
			err := s.printAudit(ctx, file, params)
			if params.Follow { // Its output has only records, so an error goes to standard error as text.
				if s.format = formatText; ctx.Err() != nil {
					err = nil
				}
			}
			return []audit.Record{}, err
		},
	}.cobra(s)
	cmd.Flags().StringVar(&file, "file", "", fileHelp)
	return cmd
}

// printAudit holds only a few records at a time, since there may be millions.
func (s *session) printAudit(ctx context.Context, file string, params api.AuditParams) error {
	if file != "" {
		return s.printRecords(ctx, new(params), func(ctx context.Context, w io.Writer) error { return audit.Show(ctx, file, params, w) })
	}
	began := time.Now()
	age, isAge := api.ParseSpan(params.Since)
	fromDaemon := func(conn io.ReadWriteCloser) error {
		if isAge { // A later call starts at the same moment as the first.
			params.Since = (age + time.Since(began)).String()
		}
		asked := params
		return s.printRecords(ctx, &params, func(ctx context.Context, w io.Writer) error {
			with := s.attachments()
			with.Stdout = w
			_, err := api.AuditLog.Call(ctx, conn, asked, with)
			return err
		})
	}
	if params.Follow {
		return s.acrossRestarts(ctx, nil, fromDaemon)
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return fromDaemon(conn)
}

// printRecords prints the whole lines that fetch writes. While following, it keeps params.After at the last.
func (s *session) printRecords(ctx context.Context, params *api.AuditParams, fetch func(context.Context, io.Writer) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(fetch(ctx, writer)) }()

	lines, out := bufio.NewReaderSize(reader, chunkSize), bufio.NewWriterSize(s.stdout, chunkSize)
	if s.format == formatJSON {
		out.Reset(os.Stdout) // As any envelope.
	}
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return cmp.Or(out.Flush(), err)
		}
		if s.format == formatJSON && !params.Follow {
			s.printItem(out, bytes.TrimSpace(line))
			continue
		}
		record, _ := audit.ParseRecord(line) // Only records are sent.
		if s.format == formatText {
			line = []byte(recordText(record) + "\n")
		}
		if _, err = out.Write(line); params.Follow { // One write for each line, so that a follower that is killed leaves no half of one.
			params.After, err = int(record.Sequence), out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

func recordText(r audit.Record) string {
	text := fmt.Sprintf("%s  %-7s  %s  %s", r.Time.Local().Format(time.DateTime), r.Verdict, cmp.Or(r.Repo, "-"), cmp.Or(r.Operation, "-"))
	if r.Target != "" {
		text += fmt.Sprintf(" %q", r.Target)
	}
	if r.Count > 0 {
		text += fmt.Sprintf(" (%d more refusals)", r.Count)
	}
	if r.Caller.Via != "" {
		text += fmt.Sprintf("  uid %d via %s", r.Caller.UID, r.Caller.Via)
	}
	var approvals []string
	for _, approval := range r.Approvals {
		approvals = append(approvals, approval.By+" ("+strings.TrimSuffix(approval.ID+", "+approval.For, ", ")+")")
	}
	parts := []string{text}
	for _, part := range [][2]string{
		{"tenant", r.Caller.Tenant}, {"agent", r.Caller.AgentBy},
		{"rules", strings.Join(r.Rules, ", ")}, {"waived", strings.Join(r.Waived, ", ")}, {"error", r.Error},
		{"request", r.Request}, {"approved by", strings.Join(approvals, ", ")},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+": "+part[1])
		}
	}
	return oneLine(strings.Join(parts, "  "))
}

func auditVerify(s *session) *cobra.Command {
	var file string
	cmd := command[api.VerifyParams, api.Verified]{
		Operation: api.AuditVerify, show: showVerified,
		perform: func(ctx context.Context, params api.VerifyParams) (found api.Verified, err error) {
			s.progress("check each record")
			if file != "" {
				found, err = audit.Check(ctx, file, params)
			} else {
				found, err = call(ctx, s, api.AuditVerify, params, s.attachments())
			}
			if found.Fragments > 0 {
				s.warn(fmt.Sprintf("lines that are no records, as a crash or a full disk leaves them: %d", found.Fragments))
			}
			if err == nil && len(found.Problems) > 0 {
				report(s, found, nil)
				err = fault.Errorf(fault.Failed, "the audit log is not as it was written: %s", strings.Join(found.Problems, "; ")).
					Try("Keep the files as they are, and compare them with a copy")
			}
			return found, err
		},
	}.cobra(s)
	cmd.Flags().StringVar(&file, "file", "", fileHelp)
	return cmd
}

func showVerified(w io.Writer, found api.Verified) {
	fmt.Fprintf(w, "%d records, none edited, removed or cut off\nhead: %s\n", found.Records, found.Head)
}
