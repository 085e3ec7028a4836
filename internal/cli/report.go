package cli

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

func repoReport(s *session) *cobra.Command {
	var page string
	var markdown bool
	cmd := command[api.ReportParams, api.Report]{
		Operation: api.RepoReport,
		perform: func(ctx context.Context, params api.ReportParams) (api.Report, error) {
			report, err := call(ctx, s, api.RepoReport, params, s.attachments())
			if err != nil || page == "" {
				return report, err
			}
			if err := writePage(page, report); err != nil {
				return report, fault.Errorf(fault.Failed, "write the page: %v", err).Try("Give --html a file in a folder that you can write to")
			}
			return report, nil
		},
		show: func(w io.Writer, report api.Report) {
			switch {
			case page != "":
				fmt.Fprintf(w, "wrote %s\n", page)
			case markdown:
				showMarkdown(w, report)
			default:
				showReport(w, report)
			}
		},
	}.cobra(s)
	cmd.Flags().StringVar(&page, "html", "", "write it to this `file`, as one page that loads nothing else")
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print it as the description of a pull request")
	cmd.MarkFlagsMutuallyExclusive("html", "markdown")
	return cmd
}

func showReport(w io.Writer, report api.Report) {
	fmt.Fprintf(w, "%s: %s\n\n", report.Name, originText(report))
	for _, gap := range report.Gaps {
		fmt.Fprintf(w, "%s\n\n", oneLine(gap))
	}
	for _, s := range activitySections(report) {
		if fmt.Fprintf(w, "%s: %d\n", s.Title, len(s.Rows)); len(s.Rows) > 0 {
			s.show(w)
		}
		fmt.Fprintln(w)
	}
	if !report.Grand {
		showHunks(w, report.Diff)
		showDiffSummary(w, report.Diff)
	}
}

func originText(report api.Report) string {
	origin := "a scratch repo"
	if report.Grand {
		origin = "a grand"
	} else if report.Parent != "" {
		origin = "a fork of " + report.Parent
	}
	return fmt.Sprintf("%s, made %s UTC, as of %s UTC", origin, utcText(report.Created), utcText(report.Time))
}

func utcText(moment time.Time) string { return moment.UTC().Format(time.DateTime) }

func activitySections(report api.Report) []section {
	return []section{
		sectionOf("Commands", []string{"Time", "Kind", "In", "Command"}, report.Commands, func(c api.Command) []string {
			return []string{utcText(c.Time), c.Kind, c.In, cmp.Or(strings.ReplaceAll(c.Line, "\n", "<LF>\n"), "(the image's own)")}
		}),
		sectionOf("Programs", []string{"First", "Count", "Program"}, report.Programs, func(p api.Program) []string {
			return []string{utcText(p.Time), strconv.Itoa(p.Count), strings.ReplaceAll(p.Line, "\n", "<LF>")}
		}),
		sectionOf("Refusals", []string{"First", "Count", "Operation", "Rules", "Target"}, report.Refusals, func(r api.Refusal) []string {
			return []string{utcText(r.Time), strconv.Itoa(r.Count), r.Operation, strings.Join(r.Rules, ", "), r.Target}
		}),
		egressSection(report.Egress),
	}
}

//go:embed report.html
var pageSource string

// lineRun is neighbouring lines of a diff that are of one kind.
type lineRun struct {
	Class, Text string
}

func lineRuns(hunks string) (runs []lineRun) {
	classes := map[byte]string{'+': "added", '-': "deleted", '@': "place"}
	start, end := 0, 0
	for line := range strings.Lines(hunks) {
		if end += len(line); end == len(hunks) || hunks[end] != line[0] {
			runs, start = append(runs, lineRun{classes[line[0]], hunks[start:end]}), end
		}
	}
	return runs
}

// writePage makes a file that only its owner can read, since it holds production's data.
func writePage(path string, report api.Report) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"origin": originText, "inspection": inspectionText, "apply": applyCommand, "target": applyTarget, "runs": lineRuns,
		"sections": func() []section { return append(diffSections(report.Diff), activitySections(report)...) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := page.Execute(&text, report); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}
