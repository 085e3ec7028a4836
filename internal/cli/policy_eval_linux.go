package cli

import (
	"context"
	"fmt"
	"strings"

	"bulkhead/egress"
	"bulkhead/internal/caller"
	"bulkhead/internal/daemon"
	"bulkhead/internal/fault"
	"bulkhead/policy"
	"bulkhead/proxy/dryrun"
)

// evalControl parses a bulkhead command line as if to run it, and judges its operation.
func (o evalOptions) evalControl(ctx context.Context, args []string) ([]dryrun.Verdict, error) {
	candidate, err := policy.Load(ctx, policy.Source{Package: policy.Repo, Preset: "repo", Paths: o.source.Paths})
	if err != nil {
		return nil, err
	}
	parser := newSession(func() {})
	cmd, args, err := newRoot(parser).Find(args)
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	describe := parser.operations[cmd]
	if describe == nil {
		return nil, fault.Errorf(fault.Usage, "%s is not one control operation", cmd.CommandPath()).Try("Give a command such as bulkhead repo delete shop")
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err != nil {
		return nil, fault.Errorf(fault.Usage, "%s: %v", cmd.CommandPath(), err)
	}
	call := daemon.DryRun{Caller: caller.Identity{UID: o.caller.UID, Groups: o.groups}, KindOf: o.kindOf, At: o.at}
	if o.caller.Agent {
		call.Caller = call.Caller.AsAgent("--agent")
	}
	call.Operation, call.Params = describe()
	repo, decision := call.Judge(ctx, candidate)
	return []dryrun.Verdict{{Operation: call.Operation, Target: repo, Decision: decision}}, nil
}

func (o evalOptions) evalEgress(ctx context.Context) (verdicts []dryrun.Verdict, _ error) {
	candidate, err := policy.Load(ctx, policy.Source{Package: policy.Egress, Preset: "egress", Paths: o.source.Paths})
	if err != nil {
		return nil, err
	}
	fork := egress.DryRun{Policy: candidate, Repo: egress.Repo{Name: "eval", Kind: "scratch"}, Allowed: o.allowEgress, Credentials: o.credentials, At: o.at}
	if o.repo != "" {
		fork.Repo = egress.Repo{Name: o.repo, Kind: o.kindOf(o.repo), Parent: o.repo[:max(0, strings.LastIndex(o.repo, ":"))]}
	}
	if fork.Repo.Kind == "grand" {
		return nil, fault.Errorf(fault.Usage, "%s would be a grand, which has no gateway", o.repo).Try(fmt.Sprintf("Name a fork such as %s:try, or add --scratch", o.repo))
	}
	err = fork.Judge(ctx, o.egress, func(operation, target string, decision policy.Decision) {
		verdicts = append(verdicts, dryrun.Verdict{Operation: operation, Target: target, Decision: decision})
	})
	if err != nil {
		return nil, fault.Errorf(fault.Usage, "%v", err)
	}
	return verdicts, nil
}
