package cli

import (
	"context"
	"errors"
	"io"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/project"
)

func (e *exporting) receive(ctx context.Context, params api.ExportParams, contents api.Export) error {
	to := project.Destination{Dir: e.to, DockerSocket: e.toDocker, Project: contents.Project, Volumes: contents.Volumes, Containers: contents.Containers}
	if err := to.Check(ctx); err != nil {
		return fault.Explain(err, "").Try("Fix that, and run the command again")
	}
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		with := e.attachments()
		with.Stdout = writer
		_, err := call(callCtx, e.session, api.RepoExport, params, with)
		writer.Close()
		sent <- err
	}()
	warnings, err := to.Receive(ctx, reader)
	if err != nil && !errors.Is(err, seed.ErrCutShort) {
		cancel()
		reader.Close()
		<-sent
		return fault.Explain(err, "").Try("Fix that, and run the command again; nothing was exported")
	}
	for _, warning := range warnings {
		e.warn(warning)
	}
	if sendErr := <-sent; sendErr != nil {
		return sendErr
	}
	return err
}
