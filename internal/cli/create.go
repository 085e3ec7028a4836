package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"bulkhead/internal/api"
	"bulkhead/internal/project"
)

// creation is `repo create`. The folder is read here, with the caller's rights.
type creation struct {
	*session
	from   string
	noLift bool
	pack   project.PackOptions
}

func repoCreate(s *session) *cobra.Command {
	c := &creation{session: s, pack: project.PackOptions{Progress: s.progress}}
	cmd := command[api.CreateParams, api.Repo]{Operation: api.RepoCreate, perform: c.perform, show: showCreated}.cobra(s)
	cmd.Flags().StringVar(&c.from, "from", "", "the project's `folder`, which is copied into the repo as /repo")
	cmd.Flags().StringVar(&c.pack.DockerSocket, "from-docker", "", "also copy the project's images and named volumes from the Docker at this `socket`")
	cmd.Flags().BoolVar(&c.pack.StopRunning, "stop-source", false, "with --from-docker, first stop the containers that are writing to those volumes")
	cmd.Flags().BoolVar(&c.noLift, "no-lift", false, "do not move the credentials in env files and secret files to the secret store; they stay in the image")
	return cmd
}

func showCreated(w io.Writer, repo api.Repo) {
	if len(repo.Lifted) > 0 {
		showLiftedKeys(w, repo.Name, repo.Lifted)
	}
	fmt.Fprintf(w, "created the %s repo %s\nStart it with: bulkhead repo up --name %[2]s\n", repo.Kind, repo.Name)
}

func (c *creation) perform(ctx context.Context, params api.CreateParams) (api.Repo, error) {
	switch {
	case c.pack.StopRunning && c.pack.DockerSocket == "":
		return api.Repo{}, api.Errorf(api.CodeUsage, "--stop-source needs --from-docker").Try("Name the Docker that the project runs on, as in --from-docker /var/run/docker.sock")
	case c.from == "" && c.pack.DockerSocket != "":
		return api.Repo{}, api.Errorf(api.CodeUsage, "--from-docker needs --from").Try("Name the project's folder with --from")
	case c.from == "":
		return call(ctx, c.session, api.RepoCreate, params, c.attachments())
	}
	c.progress("read " + c.from)
	folder, err := project.Inspect(ctx, c.from)
	if err != nil {
		return api.Repo{}, api.AsError(err).Try("Fix that, and run the command again")
	}
	if err := checkOutsidePaths(folder, params); err != nil {
		return api.Repo{}, err
	}
	if err := folder.Check(ctx, c.pack); err != nil {
		return api.Repo{}, explainPack(err)
	}
	var lifted, warnings []string
	if !c.noLift {
		if lifted, warnings, err = folder.Lift(ctx, params.Scratch); err != nil {
			return api.Repo{}, api.AsError(err).Try("Fix that, or add --no-lift to copy the files as they are")
		}
	}
	for _, warning := range warnings {
		c.warn(warning)
	}
	params.Seeded, params.Project = true, folder.Name
	repo, err := c.upload(ctx, folder, params)
	repo.Lifted = lifted
	return repo, err
}

func checkOutsidePaths(folder *project.Project, params api.CreateParams) error {
	var problems []string
	refusal := api.Errorf(api.CodeFailed, "")
	for _, outside := range folder.OutsidePaths {
		covers := func(text string) bool {
			grant := api.ParseGrant(text)
			return strings.HasPrefix(outside.HostPath+"/", grant.Path+"/") && (outside.ReadOnly || !grant.ReadOnly)
		}
		if !outside.Grantable() || !slices.ContainsFunc(params.Grant, covers) {
			problems = append(problems, outside.String())
			refusal.Try(outside.Remedy())
		}
	}
	if len(problems) == 0 {
		return nil
	}
	refusal.Message = strings.Join(problems, "; ")
	return refusal
}

// upload packs the folder only once the daemon asks for it, since packing may
// stop the source's containers.
func (c *creation) upload(ctx context.Context, folder *project.Project, params api.CreateParams) (api.Repo, error) {
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	var packErr error
	var packing sync.WaitGroup
	with := c.attachments()
	with.Stdin = reader
	with.Progress = func(step string) {
		c.progress(step)
		if step != api.AwaitingFolder {
			return
		}
		packing.Go(func() {
			warnings, err := folder.Pack(callCtx, writer, c.pack)
			for _, warning := range warnings {
				c.warn(warning)
			}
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
	if packErr != nil {
		return repo, explainPack(packErr)
	}
	return repo, err
}

func explainPack(err error) error {
	if errors.Is(err, project.ErrInUse) {
		return api.AsError(err).Try("Stop it yourself, or add --stop-source")
	}
	return api.AsError(err).Try("Fix that, and run the command again; no repo was made")
}
