package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"bulkhead/internal/agent"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// agentRun is `bulkhead agent`.
type agentRun struct {
	*session
	api.AgentCommand
	repo, from, tag, ttl, size, patch string
	egress                            []string
	noEncrypt, detach                 bool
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
	flags.StringVar(&a.Profile, "profile", "", "bring the login and hosts of this agent: "+agent.ProfileNames()+" (default: by the command's name)")
	flags.StringArrayVar(&a.Mounts, "mount", nil, "give the sandbox its own copy of this file or `folder`, at the same path; may be repeated")
	flags.StringArrayVar(&a.Env, "env", nil, "pass on the environment variable of this `name`; may be repeated")
	flags.StringArrayVar(&a.egress, "allow-egress", nil, "also let it reach NAME[:PORT], *.DOMAIN[:PORT] or a set such as @registries; may be repeated")
	flags.StringVar(&a.size, "size", "", "with --from, how much the repo can hold (default "+api.DefaultSize+")")
	flags.BoolVar(&a.noEncrypt, "no-encrypt", false, "with --from, leave the image unencrypted")
	flags.StringVar(&a.patch, "patch", "", "write a scratch repo's changes to this `file` (default NAME.patch)")
	flags.BoolVar(&a.detach, "detach", false, "leave it running in the background, as a session, and print its id")
	cmd.MarkFlagsMutuallyExclusive("detach", "patch")
	cmd.MarkFlagsOneRequired("repo", "from")
	for _, flag := range []string{"from", "size", "no-encrypt"} {
		cmd.MarkFlagsMutuallyExclusive("repo", flag)
	}
	return cmd
}

func (a *agentRun) run(ctx context.Context, argv []string) error {
	a.Argv = argv
	profile, err := agent.FindProfile(a.Profile, argv[0])
	var kit *agent.Kit
	if err == nil {
		kit, err = agent.NewKit(profile, a.from, argv, a.Mounts, a.Env)
	}
	if err != nil {
		return fault.Errorf(fault.Usage, "%v", err).Try("See how it is used", "bulkhead", "agent", "--help")
	}
	for _, warning := range kit.Warnings {
		a.warn(warning)
	}
	repo, isNew, err := a.prepare(ctx, a.egress)
	if err != nil {
		return err
	}
	params := api.AgentParams{Repo: repo.Name, Argv: kit.Argv, Links: kit.Links, Path: kit.Programs.Path, Command: &a.AgentCommand, Detach: a.detach}
	err = kit.Stock(isNew, a.helperIn(ctx, repo.Name, kit.Login))
	if err != nil && isNew && fault.Explain(err, "").Code == fault.Denied { // Its findings can be accepted only while it exists.
		return fault.Explain(err, "").Try("Then go in", a.again(repo.Name)...)
	}
	if err == nil && len(kit.Egress) > 0 { // Only now, when the gateway lets no other key through.
		_, err = call(ctx, a.session, api.EgressAllow, api.EgressChange{Named: api.Named{Name: repo.Name}, To: kit.Egress}, a.attachments())
	}
	if err == nil {
		params.Programs, err = a.install(ctx, repo.Name, kit.Programs)
	}
	if err != nil {
		if isNew {
			_, undone := call(context.WithoutCancel(ctx), a.session, api.RepoDelete, api.DeleteParams{Named: api.Named{Name: repo.Name}}, api.Attachments{})
			if undone != nil {
				a.warn(repo.Name + " is left over: " + undone.Error())
			}
		}
		return err
	}
	exit, attached, err := a.onTerminal(ctx, !a.detach, func(ctx context.Context, screen api.Screen, with api.Attachments) (api.Exit, error) {
		params.Screen = screen
		return a.inSandbox(ctx, params, api.AgentInput{Env: kit.Env}, with)
	})
	switch {
	case err != nil && attached.Session.ID == "":
		return fault.Explain(err, "").Try("Go back in", a.again(repo.Name)...)
	case err != nil:
		return err
	case exit.Running:
		report(a.session, agentResult{Repo: repo.Name, Exit: exit, Next: fault.Next{Options: []fault.Option{}}}, func(w io.Writer, _ agentResult) { a.showDetached(w, exit) })
		return nil
	}
	return a.conclude(ctx, repo, attached.Session.Started, exit)
}

// concludeAgent reports on an agent that another process started.
func (s *session) concludeAgent(ctx context.Context, attached api.Attachment, exit api.Exit) error {
	repo, err := call(context.WithoutCancel(ctx), s, api.RepoStatus, api.Named{Name: attached.Session.Repo}, s.attachments())
	if err != nil {
		return err
	}
	a := &agentRun{session: s, AgentCommand: *attached.Agent}
	return a.conclude(ctx, repo, attached.Session.Started, exit)
}

// install returns the fingerprint under which the daemon has the programs. It sends them only if that asks.
func (a *agentRun) install(ctx context.Context, repo string, programs *agent.Programs) (string, error) {
	fingerprint, err := programs.Fingerprint()
	if err != nil || fingerprint == "" {
		return "", err
	}
	reader, writer := io.Pipe()
	var packErr error
	var packing sync.WaitGroup
	with := a.attachments()
	with.Stdin, with.Reached = reader, func(api.Milestone) {
		packing.Go(func() {
			packErr = programs.Pack(writer)
			writer.CloseWithError(packErr)
		})
	}
	_, err = call(ctx, a.session, api.AgentInstall, api.InstallParams{Named: api.Named{Name: repo}, Fingerprint: fingerprint}, with)
	reader.Close()
	if packing.Wait(); packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return "", packErr
	}
	return fingerprint, err
}

func (a *agentRun) inSandbox(ctx context.Context, params api.AgentParams, private api.AgentInput, with api.Attachments) (api.Exit, error) {
	input, err := json.Marshal(private)
	if err != nil {
		return api.Exit{}, err
	}
	with.Stdin = io.MultiReader(bytes.NewReader(input), cmp.Or(with.Stdin, io.Reader(strings.NewReader(""))))
	return call(ctx, a.session, api.AgentRun, params, with)
}

// helperIn runs the commands that come before the agent's. The first hands over its keys.
func (a *agentRun) helperIn(ctx context.Context, repo string, login api.AgentLogin) agent.Run {
	announce := sync.OnceFunc(func() { a.progress("copy the agent's files") })
	return func(argv []string, stdin io.Reader, stdout io.Writer) error {
		announce()
		var said capture
		exit, err := a.inSandbox(ctx, api.AgentParams{Repo: repo, Argv: argv}, api.AgentInput{Login: login}, api.Attachments{Stdin: stdin, Stdout: stdout, Stderr: &said})
		login = api.AgentLogin{}
		if err == nil && exit.Code != 0 {
			return fault.Errorf(fault.Failed, "the agent's files could not be put in %s: %.500s", repo, oneLine(said.text.String())).
				Try("If the repo is too small for them, mount less, or give it a larger size")
		}
		return err
	}
}

// again is the command that goes back into repo.
func (a *agentRun) again(repo string) []string {
	words := []string{"bulkhead", "agent", "-r", repo}
	if a.Profile != "" {
		words = append(words, "--profile", a.Profile)
	}
	for _, mount := range a.Mounts {
		words = append(words, "--mount", mount)
	}
	for _, name := range a.Env {
		words = append(words, "--env", name)
	}
	return append(append(words, "--"), a.Argv...)
}
