package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/reference/commands.md")

const referencePath = "../../docs/reference/commands.md"

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Setenv(listenVariable, "")
	want := render(t)
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if diff := gocmp.Diff(string(got), want); err != nil || diff != "" {
		t.Errorf("docs/reference/commands.md is stale (%v); refresh it with: go test ./internal/cli -run Reference -update\n%s", err, diff)
	}
}

func render(t *testing.T) string {
	preface, err := os.ReadFile("testdata/reference-preface.md")
	if err != nil {
		t.Fatal(err)
	}
	var index, pages strings.Builder
	for _, top := range Root().Commands() {
		var links []string
		for _, cmd := range visible(top) {
			if cmd.HasAvailableSubCommands() && !cmd.HasAvailableLocalFlags() {
				continue // It only holds others.
			}
			name := strings.TrimPrefix(cmd.CommandPath(), "bulkhead ")
			links = append(links, fmt.Sprintf("[%s](#%s)", strings.TrimPrefix(name, top.Name()+" "), strings.ReplaceAll(name, " ", "-")))
			describe(&pages, name, cmd)
		}
		fmt.Fprintf(&index, "| `%s` | %s | %s |\n", top.Name(), top.Short, strings.Join(links, ", "))
	}
	return string(preface) + "\n| Word | Purpose | Commands |\n|---|---|---|\n" + index.String() + pages.String()
}

func visible(cmd *cobra.Command) []*cobra.Command {
	if cmd.Hidden {
		return nil
	}
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, visible(child)...)
	}
	return all
}

var markdown = strings.NewReplacer("*", `\*`, "$", `\$`, "<", `\<`, "\n\n", " ", "\n", " ").Replace

func describe(page *strings.Builder, name string, cmd *cobra.Command) {
	fmt.Fprintf(page, "\n## %s\n\n`%s %s`: %s\n", name, cmd.Parent().CommandPath(), cmd.Use, markdown(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.HasAvailableLocalFlags() {
		page.WriteString("\n")
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		spelled := "--" + f.Name
		if f.Shorthand != "" {
			spelled = "-" + f.Shorthand + ", " + spelled
		}
		value, usage := pflag.UnquoteUsage(f)
		if value == f.Value.Type() && value != "" {
			value = "value"
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		if !f.Hidden {
			fmt.Fprintf(page, "- `%s`: %s\n", strings.TrimSpace(spelled+" "+strings.ToUpper(value)), markdown(usage))
		}
	})
	if cmd.HasExample() {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
	}
}
