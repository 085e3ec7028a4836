package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/policy"
	"bulkhead/policy/recording"
	"bulkhead/proxy"
	"bulkhead/proxy/dryrun"
)

type evalOptions struct {
	source          policy.Source
	caller          proxy.Caller
	request         string
	compose, grants []string
	at              time.Time
	repo            string
	scratch         bool
	groups          []string
	labels          map[string]string

	egress                   string
	allowEgress, credentials []string
}

// candidateFlags name the policy to try, as the proxy's flags do.
func candidateFlags(cmd *cobra.Command, source *policy.Source) {
	source.Package = policy.Docker
	presetFlag(cmd, &source.Preset)
	cmd.Flags().StringArrayVar(&source.Paths, "policy", nil, "a Rego file or folder, at `PATH`, that adds to the preset; may be repeated")
}

func policyEval(s *session) *cobra.Command {
	o := evalOptions{caller: proxy.Caller{Via: "socket"}, at: time.Now()}
	cmd := &cobra.Command{
		Use: "eval [-- docker|bulkhead ARG...]", Short: "Explain the verdicts on a command, a compose file, egress or recorded requests",
		Long: "Explain the verdicts on a docker or bulkhead command, a compose file, egress or recorded requests.\n\n" +
			"Nothing is run, and no daemon is needed. The exit code is 4 if anything is refused, or needs approval.",
		Example: `  bulkhead policy eval --policy ./policy -- docker run --privileged busybox
  bulkhead policy eval --preset grand --compose compose.yaml
  bulkhead policy eval --policy ./policy --repo shop --label com.docker.compose.service=db -- docker exec db psql
  bulkhead policy eval --policy ./policy --agent --at 2030-12-24T18:00:00Z -- bulkhead repo up shop
  bulkhead policy eval --policy ./policy --repo shop:try --egress 'POST http://api.example.com/refunds'
  tail -1 requests.jsonl | bulkhead policy eval --policy ./policy --request -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if hasFile := o.request != "" || len(o.compose) > 0 || o.egress != ""; hasFile == (len(args) > 0) || !hasFile && args[0] != "docker" && args[0] != "bulkhead" {
				return errors.New("give one of --request FILE, --compose FILE, --egress DESTINATION, -- docker ARG and -- bulkhead ARG")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.repo != "" && !cmd.Flags().Changed("preset") {
				if o.source.Preset = "fork"; o.kindOf(o.repo) == "grand" {
					o.source.Preset = "grand"
				}
			}
			verdicts, err := o.eval(cmd.Context(), s, args)
			if len(verdicts) > 0 {
				report(s, verdicts, showVerdicts)
			}
			if slices.ContainsFunc(verdicts, func(v dryrun.Verdict) bool { return !v.Allowed }) {
				if err != nil {
					s.warn("later requests were not judged: " + err.Error())
				}
				return fault.Errorf(fault.Denied, "this would be refused")
			}
			return err
		},
	}
	candidateFlags(cmd, &o.source)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&o.request, "request", "", "a `FILE` of lines from bulkhead proxy --record, or - for standard input")
	flags.StringArrayVar(&o.compose, "compose", nil, "a compose `FILE`; may be repeated")
	flags.StringVar(&o.caller.Tenant, "tenant", "", "the caller's tenant (default: uid-UID, with the preset tenant)")
	flags.Uint32Var(&o.caller.UID, "uid", 1000, "the caller's user id")
	flags.BoolVar(&o.caller.Agent, "agent", false, "the caller is an agent")
	flags.StringArrayVar(&o.grants, "allow-bind", nil, "a `PATH[:ro]` that may be bound; may be repeated")
	flags.Func("at", "judge as at this `TIME`, such as 2030-12-24T18:00:00Z (default: now)", func(text string) (err error) {
		if o.at, err = time.Parse(time.RFC3339, text); err != nil || !time.Unix(0, o.at.UnixNano()).Equal(o.at) {
			return errors.New("give a time such as 2030-12-24T18:00:00Z")
		}
		return nil
	})
	flags.StringVar(&o.repo, "repo", "", "judge Docker or egress in the repo with this `NAME`, under the preset of its kind")
	flags.BoolVar(&o.scratch, "scratch", false, "a repo's name without a colon is that of a scratch repo, not of a grand")
	flags.StringSliceVar(&o.groups, "group", []string{caller.AdminGroup}, "the caller's groups, for a bulkhead command")
	flags.StringToStringVar(&o.labels, "label", nil, "`KEY=VALUE` on each container and volume that a docker command names")
	flags.StringVar(&o.egress, "egress", "", "a fork's connection to `HOST:PORT`, or its request, as in 'POST https://HOST/PATH'")
	flags.StringArrayVar(&o.allowEgress, "allow-egress", nil, "a `DESTINATION` that the fork is allowed (default: that of --egress); may be repeated")
	flags.StringArrayVar(&o.credentials, "credential", nil, "the `KEY` of a scoped credential that the request uses; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("egress", "compose")
	for _, other := range []string{"compose", "tenant", "uid", "agent", "allow-bind", "at", "repo", "label", "egress"} {
		cmd.MarkFlagsMutuallyExclusive("request", other)
	}
	return cmd
}

func (o evalOptions) eval(ctx context.Context, s *session, args []string) (verdicts []dryrun.Verdict, err error) {
	if o.egress != "" {
		return o.evalEgress(ctx)
	} else if len(args) > 0 && args[0] == "bulkhead" {
		return o.evalControl(ctx, args[1:])
	}
	candidate, err := policy.Load(ctx, o.source)
	switch {
	case err != nil:
		return nil, err
	case len(o.compose) > 0:
		return o.simulator(candidate).Compose(ctx, o.compose, s.warn)
	case o.request == "":
		return o.simulator(candidate).Command(ctx, args[1:])
	}
	err = replayFile(ctx, s, o.request, candidate, func(v recording.Verdict) {
		verdicts = append(verdicts, dryrun.Verdict{Operation: v.Operation, Target: v.Target, Decision: v.Decision})
	})
	return verdicts, err
}

func (o evalOptions) simulator(candidate *policy.Policy) dryrun.Simulator {
	simulator := dryrun.Simulator{Policy: candidate, Caller: o.caller, At: o.at, Labels: o.labels}
	for _, grant := range o.grants {
		parsed := api.ParseGrant(grant)
		simulator.Grants = append(simulator.Grants, proxy.Grant{Path: parsed.Path, ReadOnly: parsed.ReadOnly})
	}
	switch preset := o.source.Preset; {
	case o.repo != "":
		simulator.Repo = proxy.Repo{Name: o.repo, Kind: o.kindOf(o.repo), Grants: simulator.Grants}
	case preset == "fork" || preset == "grand":
		simulator.Repo = proxy.Repo{Name: "eval", Kind: preset, Grants: simulator.Grants}
	case preset == "tenant" && o.caller.Tenant == "":
		simulator.Caller.Tenant = fmt.Sprint("uid-", o.caller.UID)
	}
	return simulator
}

func (o evalOptions) kindOf(repo string) string {
	switch {
	case strings.Contains(repo, ":"):
		return "fork"
	case o.scratch:
		return "scratch"
	}
	return "grand"
}

// replayFile warns of each field that the candidate reads and the recording lacks.
func replayFile(ctx context.Context, s *session, path string, candidate *policy.Policy, each func(recording.Verdict)) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	warned := map[string]bool{}
	if err := recording.Replay(ctx, file, candidate, func(v recording.Verdict) {
		for _, field := range v.Unsure {
			if !warned[field] {
				warned[field] = true
				s.warn(fmt.Sprintf("the policy reads %s, whose values were left out, so its real verdicts may differ (first in request %d)", field, v.Number))
			}
		}
		each(v)
	}); err != nil {
		return fmt.Errorf("read the recording %s: %w", path, err)
	}
	return nil
}

func showVerdicts(w io.Writer, verdicts []dryrun.Verdict) {
	for _, v := range verdicts {
		showVerdict(w, v.Operation, v.Target, v.Decision)
	}
}

func showVerdict(w io.Writer, operation, target string, decision policy.Decision) {
	word := "denied"
	switch {
	case decision.Allowed && len(decision.Trial) > 0:
		word = "would-deny"
	case decision.Allowed:
		word = "allowed"
	case len(decision.Asks) > 0:
		word = "needs approval"
	}
	fmt.Fprintln(w, strings.TrimSpace(oneLine(word+" "+operation+" "+target)))
	for _, v := range decision.Violations {
		fmt.Fprintf(w, "  - %s [%s]\n", oneLine(v.Message), oneLine(v.Rule))
		if v.Hint != "" {
			fmt.Fprintln(w, "    hint:", oneLine(v.Hint))
		}
	}
	for _, v := range decision.Trial {
		fmt.Fprintf(w, "  - on trial: %s [%s]\n", oneLine(v.Message), oneLine(v.Rule))
	}
	for _, v := range decision.Waived {
		fmt.Fprintf(w, "  - waived: %s [%s]\n", oneLine(v.Message), oneLine(v.Rule))
	}
}
