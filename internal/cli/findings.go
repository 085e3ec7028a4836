package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"bulkhead/internal/api"
)

func (s *session) showLifted(w io.Writer, lifted api.Lifted) {
	if len(lifted.Keys) == 0 {
		fmt.Fprintln(w, "found nothing more to lift; name a variable with --key")
	} else {
		s.showLiftedKeys(w, lifted.Name, lifted.Keys)
	}
	if lifted.Recreated {
		fmt.Fprintln(w, "recreated the containers")
	}
	if len(lifted.Remains) == 0 {
		return
	}
	rows := [][]string{{}, {"STILL IN", "PLACE", "KEYS"}}
	for _, remnant := range lifted.Remains {
		rows = append(rows, []string{remnant.Kind, remnant.Place, strings.Join(remnant.Keys, ", ")})
	}
	table(w, rows)
	fmt.Fprintln(w, "\nThe sure remedy is a new value from its issuer. Otherwise:")
	for _, remedy := range [][2]string{
		{"file", "remove the file, or mask it: bulkhead repo secret mask --name %s --path PLACE"},
		{"volume", "mask the volume's file: bulkhead repo secret mask --name %s --path PLACE"},
		{"container", "remove the container, or recreate it (bulkhead repo up --name %s), and lift again"},
		{"layer", "rebuild the image or recreate the container in %s that has the file"},
		{"checkpoint", "remove the checkpoint: bulkhead repo forget --name %s --checkpoint PLACE"},
		{"fork", "delete the fork of %s: bulkhead repo delete --name PLACE"},
	} {
		if slices.ContainsFunc(lifted.Remains, func(r api.Remnant) bool { return r.Kind == remedy[0] }) {
			fmt.Fprintf(w, "- "+remedy[1]+"\n", lifted.Name)
		}
	}
}

func (s *session) showLiftedKeys(w io.Writer, repo string, keys []string) {
	fmt.Fprintf(w, "lifted %s into the secret store\n", strings.Join(keys, ", "))
	fmt.Fprintf(w, "Forks get random stand-ins. To see what else they replace: %s\n", s.commandLine("repo", "secret", "scan", "--name", repo))
}

func showFindings(w io.Writer, found api.Findings) {
	rows := [][]string{{"ID", "STATUS", "RULE", "PLACE", "VARIABLE"}}
	for _, f := range found.Findings {
		rows = append(rows, []string{f.ID, f.Status, f.Rule, placeOf(f), f.Variable})
	}
	if len(found.Findings) == 0 {
		fmt.Fprintln(w, "found no likely credentials in", found.Name)
	} else {
		table(w, rows)
	}
	if found.More > 0 {
		fmt.Fprintf(w, "and %d more\n", found.More)
	}
	if len(found.NotRead) > 0 {
		fmt.Fprintf(w, "\nNot read:\n  %s\n", strings.Join(found.NotRead, "\n  "))
	}
	if found.Open > 0 {
		fmt.Fprintf(w, "\nNo stand-in can replace the %d that are open, so agents are kept out of forks. Remove each, or do one of these:\n"+
			"  bulkhead repo secret mask --name %s --path FILE\n"+
			"  bulkhead repo secret accept --name %[2]s --id ID\n", found.Open, found.Name)
	}
}

func placeOf(f api.Finding) string {
	var words []string
	if f.Container != "" {
		words = append(words, "container", f.Container)
	}
	if f.Image != "" {
		words = append(words, "image", f.Image)
	}
	switch {
	case f.Revision != "":
		words = append(words, f.File, "("+f.Revision+":"+strconv.Itoa(f.Line)+")")
	case f.File != "" && f.Line > 0:
		words = append(words, f.File+":"+strconv.Itoa(f.Line))
	case f.File != "":
		words = append(words, f.File)
	}
	return strings.Join(words, " ")
}

func showMasks(w io.Writer, masks api.Masks) {
	rows := [][]string{{"EMPTY IN FORKS", "FILES"}}
	for _, mask := range masks.Masks {
		rows = append(rows, []string{mask.Path, strconv.Itoa(mask.Files)})
	}
	table(w, rows)
	if masks.KeepLogs {
		fmt.Fprintln(w, "Forks get the containers' logs and health output.")
	}
}

// some joins the first few of many names.
func some(names []string) string {
	const few = 20
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
