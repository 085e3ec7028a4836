// Package cli is the command line.
package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

const (
	introduction = `Give agents Docker against a fork of production.

A repo is one application: its compose files, data, images and containers. A grand is a repo
that is production. A fork, named PARENT:TAG, is an instant copy whose changes never reach
its parent. A scratch repo has no parent, and is treated as a fork.`
	firstSteps = `  bulkhead repo create shop --from ./shop
  bulkhead repo up shop
  bulkhead agent -r shop -- claude`
)

// Main runs one command and returns the process's exit code.
func Main(args []string) int {
	// The first signal lets an operation undo itself; a second ends the wait for that.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := newSession(stop)
	context.AfterFunc(ctx, s.releaseSignals)

	root := newRoot(s)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	s.command = strings.TrimPrefix(cmd.CommandPath(), root.Name()+" ")
	if err != nil && !s.began {
		// The flags may not have been read, but a program still wants JSON.
		line := " " + strings.Join(args, " ") + " "
		if slices.ContainsFunc([]string{" -o json ", " -ojson ", " -o=json ", " --output json ", " --output=json "}, func(f string) bool { return strings.Contains(line, f) }) {
			s.format = formatJSON
		}
		err = fault.Errorf(fault.Usage, "%v", err).Try("See how it is used", append(strings.Fields(cmd.CommandPath()), "--help")...)
	}
	return s.finish(err)
}

// Root returns the command tree, for generated documents.
func Root() *cobra.Command { return newRoot(newSession(func() {})) }

func newRoot(s *session) *cobra.Command {
	root := group("bulkhead", "Give agents Docker against a fork of production",
		group("repo", "Make, run, fork, review and delete repos", repoCommands(s)...),
		mirrorCommands(s),
		egressCommands(s),
		machineCommands(s),
		doctorCommand(s),
		group("term", "Work in a repo's sandbox", termCommands(s)...),
		agentCommand(s),
		withPolicyStatus(s, policyCommand(s)),
		group("mcp", "Offer repos to an agent as tools", mcpServe(s)),
		approvalCommands(s),
		freezeCommand(s, api.Freeze),
		freezeCommand(s, api.Thaw),
		group("audit", "Read and check the record of changes and refusals", auditLog(s), auditVerify(s)),
		shutdownCommand(s),
	)
	root.AddCommand(hostKeyCommands(s)...)
	root.AddCommand(hostCommands(s)...)
	root.Long, root.Example, root.Version = introduction, firstSteps, api.Release
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().VarP(&s.format, "output", "o", "print text for people, or json for programs")
	root.PersistentFlags().StringVarP(&s.remote.name, "machine", "m", "", "run the command on this `machine`, over SSH")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		if err := cmd.ValidateFlagGroups(); err != nil {
			return err
		}
		if err := s.remote.appliesTo(cmd); err != nil {
			return err
		}
		s.began = true
		return nil
	}
	return root
}

// group is a command that only holds others. Unlike cobra's, it fails on a word that it does not know.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
