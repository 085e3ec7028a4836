package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/project"
)

// creation is `repo create`. The folder is read here, with the caller's rights.
type creation struct {
	*session
	from   string
	copies []string
	noLift bool
	dryRun bool
	pack   project.PackOptions
}

func repoCreate(s *session) *cobra.Command {
	c := &creation{session: s, pack: project.PackOptions{Progress: s.progress}}
	// A dry run has another result.
	cmd := command[api.CreateParams, any]{
		Operation: api.Operation[api.CreateParams, any]{Info: api.RepoCreate.Info},
		perform: func(ctx context.Context, params api.CreateParams) (any, error) {
			if c.dryRun {
				return c.survey(ctx, params)
			}
			return c.perform(ctx, params)
		},
		show: func(w io.Writer, result any) {
			switch result := result.(type) {
			case plan:
				showPlan(w, result)
			case api.Repo:
				s.showCreated(w, result)
			}
		},
	}.cobra(s)
	cmd.Flags().StringVar(&c.from, "from", "", "the project's `folder`, which is copied into the repo as /repo")
	cmd.Flags().StringVar(&c.pack.DockerSocket, "from-docker", "", "also copy the project's images and volumes from the Docker at this `socket`")
	cmd.Flags().BoolVar(&c.pack.StopRunning, "stop-source", false, "with --from-docker, stop the project there once its data has been copied, and then copy what has changed")
	cmd.Flags().StringArrayVar(&c.copies, "copy", nil, "also copy this `path`, which a service binds from outside the folder; may be repeated")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "check everything, say what would be done, and change nothing")
	cmd.Flags().BoolVar(&c.pack.Force, "force", false, "go ahead although the checks name something that would be lost or would not work")
	cmd.Flags().BoolVar(&c.noLift, "no-lift", false, "do not move the credentials in env files and secret files to the secret store; they stay in the image")
	return cmd
}

func (s *session) showCreated(w io.Writer, repo api.Repo) {
	if len(repo.Lifted) > 0 {
		s.showLiftedKeys(w, repo.Name, repo.Lifted)
	}
	fmt.Fprintf(w, "created the %s repo %s\nStart it with: %s\n", repo.Kind, repo.Name, s.commandLine("repo", "up", "--name", repo.Name))
}

func (c *creation) perform(ctx context.Context, params api.CreateParams) (api.Repo, error) {
	folder, lifted, err := c.prepare(ctx, params)
	if err != nil {
		return api.Repo{}, err
	}
	if folder == nil {
		return call(ctx, c.session, api.RepoCreate, params, c.attachments())
	}
	params.Seeded, params.Project = true, folder.Name
	repo, err := c.upload(ctx, folder, params)
	repo.Lifted = lifted
	return repo, err
}

// prepare reads and checks the folder, if there is one, and returns the keys that will be lifted from it.
func (c *creation) prepare(ctx context.Context, params api.CreateParams) (folder *project.Project, lifted []string, err error) {
	switch {
	case c.pack.StopRunning && c.pack.DockerSocket == "":
		return nil, nil, fault.Errorf(fault.Usage, "--stop-source needs --from-docker").Try("Name the Docker that the project runs on, as in --from-docker /var/run/docker.sock")
	case c.from == "" && c.pack.DockerSocket != "":
		return nil, nil, fault.Errorf(fault.Usage, "--from-docker needs --from").Try("Name the project's folder with --from")
	case c.from == "" && len(c.copies) > 0:
		return nil, nil, fault.Errorf(fault.Usage, "--copy needs --from").Try("Name the project's folder with --from")
	case c.from == "":
		return nil, nil, nil
	}
	c.progress("read " + c.from)
	if folder, err = project.Inspect(ctx, c.from); err != nil {
		return nil, nil, fault.Explain(err, "").Try("Fix that, and run the command again")
	}
	if err := c.check(ctx, folder, params); err != nil || c.noLift {
		return folder, nil, err
	}
	lifted, warnings, err := folder.Lift(ctx, params.Scratch)
	if err != nil {
		return nil, nil, fault.Explain(err, "").Try("Fix that, or add --no-lift to copy the files as they are")
	}
	for _, warning := range warnings {
		c.warn(warning)
	}
	return folder, lifted, nil
}

// upload packs the folder only once the daemon asks for it, since packing may
// stop the source's containers.
func (c *creation) upload(ctx context.Context, folder *project.Project, params api.CreateParams) (api.Repo, error) {
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	var warnings []string
	var packErr error
	var packing sync.WaitGroup
	synced, options := make(chan struct{}), c.pack
	confirm := sync.OnceFunc(func() { close(synced) })
	options.Synced = func(ctx context.Context) error {
		select {
		case <-synced:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	with := c.attachments()
	with.Stdin = reader
	with.Reached = func(milestone api.Milestone) {
		if milestone == api.InputStored {
			confirm()
		}
		if milestone != api.InputWanted {
			return
		}
		packing.Go(func() {
			var err error
			warnings, err = folder.Pack(callCtx, writer, options)
			if err != nil && callCtx.Err() == nil {
				packErr = err
			}
			writer.CloseWithError(err) // The daemon undoes a stream that is cut short.
		})
	}
	repo, err := call(callCtx, c.session, api.RepoCreate, params, with)
	cancel()
	reader.Close()
	packing.Wait()
	if err != nil || packErr != nil {
		if err := folder.Restart(context.WithoutCancel(ctx), c.pack); err != nil {
			c.warn(err.Error())
		}
		warnings = nil
	}
	for _, warning := range warnings {
		c.warn(warning)
	}
	if packErr != nil {
		return repo, explainPack(packErr)
	}
	return repo, err
}

func explainPack(err error) error {
	refusal := fault.Explain(err, "")
	if problems, ok := errors.AsType[project.ProblemsError](err); ok {
		for _, problem := range problems {
			if !slices.Contains(refusal.Next.Options, fault.Option{Description: problem.Remedy}) {
				refusal.Try(problem.Remedy)
			}
		}
		return refusal.Try("To go ahead all the same, add --force")
	}
	if errors.Is(err, project.ErrInUse) {
		return refusal.Try("Stop it yourself, or add --stop-source")
	}
	return refusal.Try("Fix that, and run the command again; no repo was made")
}
