package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"bulkhead/internal/agent"
	"bulkhead/internal/api"
)

// agentRun is `bulkhead agent`.
type agentRun struct {
	*session
	repo, from, tag, ttl, size, profile, patch string
	mounts, env, egress                        []string
	noEncrypt                                  bool
}

func agentCommand(s *session) *cobra.Command {
	a := &agentRun{session: s}
	cmd := &cobra.Command{
		Use: "agent (-r REPO | --from FOLDER) -- COMMAND...", Short: "Run an agent in a new fork, and report what it did",
		Long: "Run an agent in a new fork, and report what it did.\n\n" +
			"Given a fork or a scratch repo, it runs in that one instead. The agent's program and login are copied into the repo's sandbox, and nothing is copied back.",
		Example: "  bulkhead agent -r shop -- claude\n  bulkhead agent --from . -- codex\n" +
			"  bulkhead agent -r shop --mount ~/.gitconfig --env MY_KEY --allow-egress api.example.com -- my-agent",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the agent's command, after --")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&a.repo, "repo", "r", "", "the grand to fork, or the fork or scratch repo to go back into")
	flags.StringVar(&a.from, "from", "", "work on a copy of this `folder`, in a new scratch repo, and end with a patch")
	flags.StringVar(&a.tag, "tag", "", "name the new fork REPO:TAG, even if REPO is a fork; with --from, name the scratch repo")
	flags.StringVar(&a.ttl, "ttl", "", "when the new repo goes to the trash, as in 12h, 30d or never (default 7d)")
	flags.StringVar(&a.profile, "profile", "", "bring the login and hosts of this agent: "+agent.ProfileNames()+" (default: by the command's name)")
	flags.StringArrayVar(&a.mounts, "mount", nil, "give the sandbox its own copy of this file or `folder`, at the same path; may be repeated")
	flags.StringArrayVar(&a.env, "env", nil, "pass on the environment variable of this `name`; may be repeated")
	flags.StringArrayVar(&a.egress, "allow-egress", nil, "also let it reach NAME[:PORT], *.DOMAIN[:PORT] or a set such as @registries; may be repeated")
	flags.StringVar(&a.size, "size", "", "with --from, how much the repo can hold (default "+api.DefaultSize+")")
	flags.BoolVar(&a.noEncrypt, "no-encrypt", false, "with --from, leave the image unencrypted")
	flags.StringVar(&a.patch, "patch", "", "write a scratch repo's changes to this `file` (default NAME.patch)")
	cmd.MarkFlagsOneRequired("repo", "from")
	for _, flag := range []string{"from", "size", "no-encrypt"} {
		cmd.MarkFlagsMutuallyExclusive("repo", flag)
	}
	return cmd
}

func (a *agentRun) run(ctx context.Context, argv []string) error {
	profile, err := agent.FindProfile(a.profile, argv[0])
	var kit *agent.Kit
	if err == nil {
		kit, err = agent.NewKit(profile, argv, a.mounts, a.env)
	}
	if err != nil {
		return api.Errorf(api.CodeUsage, "%v", err).Try("See how it is used", "bulkhead", "agent", "--help")
	}
	repo, isNew, err := a.prepare(ctx, slices.Concat(kit.Egress, a.egress))
	if err != nil {
		return err
	}
	if err := kit.Stock(a.helperIn(ctx, repo.Name)); err != nil {
		if isNew && api.AsError(err).Code == api.CodeDenied { // Its findings can be accepted only while it exists.
			return api.AsError(err).Try("Then go in", a.again(repo.Name, argv)...)
		} else if isNew {
			_, undone := call(context.WithoutCancel(ctx), a.session, api.RepoDelete, api.DeleteParams{Named: api.Named{Name: repo.Name}}, api.Attachments{})
			if undone != nil {
				a.warn(repo.Name + " is left over: " + undone.Error())
			}
		}
		return err
	}
	exit, err := a.onTerminal(ctx, func(ctx context.Context, screen api.Screen, with api.Attachments) (api.Exit, error) {
		return a.inSandbox(ctx, api.AgentParams{Repo: repo.Name, Argv: kit.Argv, Links: kit.Links, Screen: screen}, api.AgentInput{Env: kit.Env, Login: kit.Login}, with)
	})
	if err != nil {
		return api.AsError(err).Try("Go back in", a.again(repo.Name, argv)...)
	}
	a.releaseSignals() // A Ctrl-C until now was the agent's.
	return a.conclude(context.WithoutCancel(ctx), repo, argv, exit)
}

func (a *agentRun) inSandbox(ctx context.Context, params api.AgentParams, private api.AgentInput, with api.Attachments) (api.Exit, error) {
	input, err := json.Marshal(private)
	if err != nil {
		return api.Exit{}, err
	}
	with.Stdin = io.MultiReader(bytes.NewReader(input), cmp.Or(with.Stdin, io.Reader(strings.NewReader(""))))
	return call(ctx, a.session, api.AgentRun, params, with)
}

// helperIn runs the commands that come before the agent's.
func (a *agentRun) helperIn(ctx context.Context, repo string) agent.Run {
	announce := sync.OnceFunc(func() { a.progress("copy the agent's files") })
	return func(argv []string, stdin io.Reader, stdout io.Writer) error {
		announce()
		var said capture
		exit, err := a.inSandbox(ctx, api.AgentParams{Repo: repo, Argv: argv}, api.AgentInput{}, api.Attachments{Stdin: stdin, Stdout: stdout, Stderr: &said})
		if err == nil && exit.Code != 0 {
			return api.Errorf(api.CodeFailed, "the agent's files could not be put in %s: %.500s", repo, oneLine(said.text.String())).
				Try("If the repo is too small for them, mount less, or give it a larger size")
		}
		return err
	}
}

// again is the command that goes back into repo.
func (a *agentRun) again(repo string, argv []string) []string {
	words := []string{"bulkhead", "agent", "-r", repo}
	if a.profile != "" {
		words = append(words, "--profile", a.profile)
	}
	for _, mount := range a.mounts {
		words = append(words, "--mount", mount)
	}
	for _, name := range a.env {
		words = append(words, "--env", name)
	}
	return append(append(words, "--"), argv...)
}
