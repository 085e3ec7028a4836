package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"bulkhead/internal/api"
)

func repoDiff(s *session) *cobra.Command {
	var asked api.DiffParams
	cmd := command[api.DiffParams, api.Diff]{
		Operation: api.RepoDiff,
		perform: func(ctx context.Context, params api.DiffParams) (api.Diff, error) {
			asked = params
			return call(ctx, s, api.RepoDiff, params, s.attachments())
		},
		show: func(w io.Writer, diff api.Diff) {
			switch {
			case asked.Patch:
				if !term.IsTerminal(int(os.Stdout.Fd())) {
					w = os.Stdout
				}
				_, s.unwritten = io.WriteString(w, diff.Patch)
			case asked.NameOnly:
				for _, file := range diff.Files {
					fmt.Fprintln(w, file.Path)
				}
			default:
				showHunks(w, diff)
				showDiffSummary(w, diff)
			}
		},
	}.cobra(s)
	cmd.MarkFlagsMutuallyExclusive("stat", "name-only", "patch")
	return cmd
}

func showHunks(w io.Writer, diff api.Diff) {
	for _, file := range diff.Files {
		if file.Hunks == "" {
			continue
		}
		before, after := "a/"+file.Path, "b/"+file.Path
		switch file.Change {
		case "added":
			before = "/dev/null"
		case "deleted":
			after = "/dev/null"
		}
		fmt.Fprintf(w, "--- %s\n+++ %s\n%s\n", before, after, file.Hunks)
	}
}

// showDiffSummary prints all of a diff but the files' lines.
func showDiffSummary(w io.Writer, diff api.Diff) {
	sections := diffSections(diff)
	if diff.Files != nil && !slices.ContainsFunc(sections, func(s section) bool { return len(s.Rows) > 0 }) {
		fmt.Fprintf(w, "No file, volume, container or image has changed in %s.\n\n", diff.Name)
	}
	showSections(w, sections)
	if found := diff.Inspection; found != nil {
		fmt.Fprintf(w, "inspect(): %s\n%s\n", oneLine(inspectionText(found)), found.Hunks)
	}
	if diff.Digest != "" {
		fmt.Fprintf(w, "Digest: %s\nA person carries these files to %s with: %s\n", diff.Digest, applyTarget(diff), applyCommand(diff))
	}
}

func applyTarget(diff api.Diff) string {
	if diff.ParentIsMirror {
		return "a branch of their git checkout"
	}
	return diff.Parent
}

func applyCommand(diff api.Diff) string {
	if diff.ParentIsMirror {
		return "bulkhead repo fetch --name " + diff.Name
	}
	return fmt.Sprintf("bulkhead repo apply --name %s --digest %s", diff.Name, diff.Digest)
}

func inspectionText(found *api.Inspection) string {
	text := "its output is the same on both sides"
	if found.Error != "" {
		text = found.Error
	} else if found.Hunks != "" {
		text = "its output has changed"
	}
	if found.HookChanged {
		text += " (the fork changed a hook file, so the sides may not have run the same code)"
	}
	return text
}

// section is one table of a diff or a report.
type section struct {
	Title   string
	Columns []string
	Rows    [][]string
	// Unknown tells a list that is missing from one that is empty.
	Unknown bool
}

func sectionOf[T any](title string, columns []string, items []T, row func(T) []string) section {
	s := section{Title: title, Columns: columns, Unknown: items == nil}
	for _, item := range items {
		s.Rows = append(s.Rows, row(item))
	}
	return s
}

func (s section) show(w io.Writer) {
	header := strings.Split(strings.ToUpper(strings.Join(s.Columns, "\t")), "\t")
	table(w, append([][]string{header}, s.Rows...))
}

func showSections(w io.Writer, sections []section) {
	for _, s := range sections {
		if len(s.Rows) > 0 {
			s.show(w)
			fmt.Fprintln(w)
		}
	}
}

// diffSections puts a file's name last, where it cannot pose as another column.
func diffSections(diff api.Diff) []section {
	object := func(o api.ObjectChange) []string { return []string{o.Name, o.Change, o.Image} }
	return []section{
		sectionOf("Files", []string{"Change", "Lines", "Notes", "File"}, diff.Files, func(f api.FileChange) []string {
			lines, notes := "", f.Notes
			if f.Added+f.Deleted > 0 {
				lines = fmt.Sprintf("+%d -%d", f.Added, f.Deleted)
			}
			if f.Carried == api.CarriedNever || f.Carried == api.CarriedWhenNamed && diff.Parent != "" {
				notes = append(slices.Clip(notes), heldText(f))
			}
			return []string{f.Change, lines, strings.Join(notes, "; "), pathText(f)}
		}),
		sectionOf("Volumes", []string{"Volume", "Change", "Files", "Size"}, diff.Volumes, func(v api.VolumeChange) []string {
			growth := "+" + bytesText(v.Growth)
			if v.Growth < 0 {
				growth = "-" + bytesText(-v.Growth)
			}
			return []string{v.Name, v.Change, fmt.Sprintf("%d added, %d written, %d deleted", v.Added, v.Modified, v.Deleted), growth}
		}),
		sectionOf("Containers", []string{"Container", "Change", "Image"}, diff.Containers, object),
		sectionOf("Images", []string{"Image", "Change", "ID"}, diff.Images, object),
	}
}

func heldText(file api.FileChange) string {
	if file.Carried == api.CarriedNever {
		return "never carried: " + file.Held
	}
	return "only when named: " + file.Held
}

func pathText(file api.FileChange) string {
	if file.Type == "folder" {
		return file.Path + "/"
	}
	return file.Path
}
