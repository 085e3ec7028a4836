package cli

import (
	"fmt"
	"io"
	"strings"

	"bulkhead/internal/api"
)

// Eight tables of this size fit in the 65,536 characters that GitHub allows a description.
const (
	markdownTableSize = 7000
	markdownCellSize  = 200
)

// showMarkdown leaves out the files' lines, which a pull request has, and the output of inspect(), which may be production's data.
func showMarkdown(w io.Writer, report api.Report) {
	fmt.Fprintf(w, "## What was done in %s\n\n%s\n", codeSpan(report.Name), codeSpan(originText(report)))
	for _, gap := range report.Gaps {
		fmt.Fprintf(w, "\n> %s\n", codeSpan(gap))
	}
	for _, s := range append(diffSections(report.Diff), activitySections(report)...) {
		if len(s.Rows) == 0 {
			continue
		}
		open := ""
		if s.Title == "Files" {
			open = " open"
		}
		fmt.Fprintf(w, "\n<details%s><summary>%s: %d</summary>\n\n| %s |\n%s|\n", open, s.Title, len(s.Rows), strings.Join(s.Columns, " | "), strings.Repeat("|---", len(s.Columns)))
		size := 0
		for i, row := range s.Rows {
			var cells []string
			for _, cell := range row {
				cells = append(cells, strings.ReplaceAll(codeSpan(cell), "|", `\|`))
			}
			line := "| " + strings.Join(cells, " | ") + " |"
			if size += len(line); size > markdownTableSize {
				fmt.Fprintf(w, "\nAnd %d more, which `bulkhead repo report` lists.\n", len(s.Rows)-i)
				break
			}
			fmt.Fprintln(w, line)
		}
		fmt.Fprint(w, "\n</details>\n")
	}
	if report.Inspection != nil {
		fmt.Fprintf(w, "\n`inspect()`: %s\n", codeSpan(inspectionText(report.Inspection)))
	}
}

// codeSpan keeps a fork's text from becoming a link, an image or a mention.
func codeSpan(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) == 0 {
		return ""
	}
	if len(runes) > markdownCellSize {
		runes = append(runes[:markdownCellSize], '…')
	}
	// Parsers disagree on whether a backslash before a pipe escapes the one that a table needs there.
	text, fence := strings.ReplaceAll(string(runes), `\|`, `\ |`), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
