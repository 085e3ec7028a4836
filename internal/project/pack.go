package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"bulkhead/forkctl/seed"
)

// PackOptions say what travels with the folder.
type PackOptions struct {
	// DockerSocket, a path or a URL such as unix:///var/run/docker.sock, is the
	// daemon from which the project's images and named volumes come. Empty means none.
	DockerSocket string
	// StopRunning allows stopping the containers there that can write what is copied.
	StopRunning bool
	// Progress, if set, is told of each step as it begins.
	Progress func(step string)
}

func (o PackOptions) progress(format string, args ...any) {
	if o.Progress != nil {
		o.Progress(fmt.Sprintf(format, args...))
	}
}

// Check returns the refusal that Pack would, as far as it can be known
// beforehand, and changes nothing. OutsidePaths are the caller's to judge.
func (p *Project) Check(ctx context.Context, opts PackOptions) error {
	if opts.DockerSocket != "" {
		src, err := p.openSource(ctx, opts)
		if err != nil {
			return err
		}
		src.docker.Close()
	}
	return seed.CheckFolder(ctx, p.Dir)
}

// Pack writes the project to w as a seed stream. If it succeeds, containers that
// it stopped stay stopped, and a warning says how to start them: show the
// warnings even if the other end fails. If Pack fails, it starts them again.
func (p *Project) Pack(ctx context.Context, w io.Writer, opts PackOptions) (warnings []string, err error) {
	stream := seed.NewWriter(w)
	if err := p.lifting.send(stream); err != nil {
		return nil, err
	}
	folder := func() error {
		opts.progress("copying %q", p.Dir)
		return stream.Folder(ctx, p.Dir)
	}
	if opts.DockerSocket == "" {
		if err := folder(); err != nil {
			return nil, err
		}
		return stream.Warnings(), stream.Close()
	}

	src, err := p.openSource(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer src.docker.Close()
	for _, step := range []func() error{
		func() error { return src.stopWriters(ctx) },
		folder,
		func() error { return src.copyVolumes(ctx, stream) },
		func() error { return src.confirmUnwritten(ctx) },
		func() error { return src.copyImages(ctx, stream) },
		stream.Close,
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, src.restart(context.WithoutCancel(ctx)))
		}
	}
	return slices.Concat(stream.Warnings(), src.warnings, src.stoppedWarning()), nil
}
