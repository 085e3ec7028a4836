package cli

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// accept does all that Main does with a command line, short of running the command.
func accept(args []string) (path string, _ error) {
	root := Root()
	for _, cmd := range visible(root) {
		cmd.RunE = func(*cobra.Command, []string) error { return nil }
	}
	root.SetArgs(args)
	root.SetOut(io.Discard)
	cmd, err := root.ExecuteC()
	return cmd.CommandPath(), err
}

// bulkheadCalls returns the arguments of each `bulkhead` in a script.
func bulkheadCalls(t *testing.T, script string) (calls [][]string) {
	t.Helper()
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		for i, word := range slices.Backward(call.Args) { // It may be the argument of another program.
			if word.Lit() == "bulkhead" {
				args, err := expand.Fields(&expand.Config{Env: expand.ListEnviron("HOME=/home/me")}, call.Args[i+1:]...)
				if err != nil {
					t.Fatalf("%s: %v", script, err)
				}
				calls = append(calls, args)
				break
			}
		}
		return true
	})
	return calls
}

func TestEveryExampleIsAccepted(t *testing.T) {
	for _, cmd := range visible(Root()) {
		shown := false
		for _, args := range bulkheadCalls(t, cmd.Example) {
			path, err := accept(args)
			if err != nil {
				t.Errorf("bulkhead %q: %v", args, err)
			}
			shown = shown || strings.HasPrefix(path, cmd.CommandPath())
		}
		if !shown && (cmd.HasExample() || cmd.HasAvailableLocalFlags()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	}
}

func TestAWrongExampleWouldBeNoticed(t *testing.T) {
	for _, line := range []string{"repo forks shop", "repo fork shop", "repo up shop --fast", "repo up", "repo diff shop:try --stat --patch", "-m prod daemon"} {
		if _, err := accept(strings.Fields(line)); err == nil {
			t.Errorf("bulkhead %s was accepted", line)
		}
	}
}
