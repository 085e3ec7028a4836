package project

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"bulkhead/forkctl/seed"
)

// PackOptions say what travels with the folder.
type PackOptions struct {
	// DockerSocket, a path or a URL such as unix:///var/run/docker.sock, is the
	// daemon from which the project's images and volumes come. Empty means none.
	DockerSocket string
	// StopRunning allows stopping the project's containers there, and any other that can write what is copied.
	StopRunning bool
	// Force turns each Problem into a warning.
	Force bool
	// Progress, if set, is told of each step as it begins.
	Progress func(step string)
	// Synced, if set, waits until the other end has stored all that it was sent. Nothing is stopped before.
	Synced func(context.Context) error
}

func (o PackOptions) progress(format string, args ...any) {
	if o.Progress != nil {
		o.Progress(fmt.Sprintf(format, args...))
	}
}

// Problem is something that a move would lose or break.
type Problem struct{ What, Remedy string }

// ProblemsError is the refusal that PackOptions.Force overrides.
type ProblemsError []Problem

func (p ProblemsError) Error() string {
	var sentences []string
	for _, problem := range p {
		sentences = append(sentences, problem.What)
	}
	return strings.Join(sentences, "; ")
}

// Survey is what Pack would do.
type Survey struct {
	Images, Volumes, Networks, Stops []string
	// Size is the least that the repo must hold.
	Size     int64
	Warnings []string
}

// Check returns the refusal that Pack would, as far as it can be known without
// reading the volumes, and changes nothing. OutsidePaths are the caller's to judge.
func (p *Project) Check(ctx context.Context, opts PackOptions) error {
	src, err := p.openSource(ctx, opts)
	if err != nil {
		return err
	}
	src.close()
	for _, dir := range append([]string{p.Dir}, p.copiedFolders()...) {
		if err := seed.CheckFolder(ctx, dir); err != nil {
			return err
		}
	}
	return nil
}

// Survey looks at every file that Pack would copy, and returns the refusal that Pack would. It changes nothing.
func (p *Project) Survey(ctx context.Context, opts PackOptions) (Survey, error) {
	src, err := p.openSource(ctx, opts)
	if err != nil {
		return Survey{}, err
	}
	defer src.close()
	stream := seed.NewWriter(io.Discard)
	if err = stream.Survey(func() error { return src.copyFiles(ctx, stream, "reading") }); err == nil {
		err = src.checkOwners(stream)
	}
	survey := Survey{Images: src.images, Volumes: slices.Clone(src.emptyVolumes), Size: stream.Size + src.largestImage, Warnings: src.warnings}
	for _, v := range src.volumes {
		survey.Volumes = append(survey.Volumes, v.Name)
	}
	for _, n := range src.networks {
		survey.Networks = append(survey.Networks, n.Name)
	}
	for _, c := range src.toStop {
		survey.Stops = append(survey.Stops, c.name)
	}
	return survey, err
}

// Pack writes the project to w as a seed stream. If containers have to be stopped, it first copies all that
// it can while they run. Call Restart if it fails, or if the other end then does.
func (p *Project) Pack(ctx context.Context, w io.Writer, opts PackOptions) (warnings []string, err error) {
	src, err := p.openSource(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer src.close()
	stream := seed.NewWriter(w)
	for _, step := range []func() error{
		func() error { return p.lifting.send(stream) },
		func() error { return src.copyImages(ctx, stream) },
		func() error { return src.makeExternals(stream) },
		func() error { return src.copyAhead(ctx, stream) },
		func() error { return src.stop(ctx) },
		func() error { return src.copyFiles(ctx, stream, "copying") },
		func() error { return src.checkOwners(stream) },
		func() error { return src.confirmUnwritten(ctx) },
		func() error { return src.attachVolumes(stream) },
		func() error { return p.sendOrigin(stream) },
		stream.Close,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if p.stopped != nil {
		src.warn("containers were stopped at the source; to start them there again, run: %s", p.stopped.StartCommand())
	}
	return slices.Concat(stream.Warnings(), src.warnings), nil
}

func (s *source) copyFiles(ctx context.Context, stream *seed.Writer, verb string) error {
	s.opts.progress("%s %q", verb, s.project.Dir)
	if err := stream.Folder(ctx, s.project.Dir); err != nil {
		return err
	}
	for _, name := range s.project.copies {
		s.opts.progress("%s %q", verb, name)
		if err := stream.Copy(ctx, name); err != nil {
			return err
		}
	}
	for _, v := range s.volumes {
		s.opts.progress("%s the volume %s", verb, v.Name)
		if err := s.copyVolume(ctx, stream, v); err != nil {
			return fmt.Errorf("copy volume %q: %w", v.Name, err)
		}
	}
	return nil
}

// copyAhead shortens the stop, and finds out beforehand whether the data fits and keeps its owners.
func (s *source) copyAhead(ctx context.Context, stream *seed.Writer) error {
	if len(s.toStop) == 0 {
		return nil
	}
	err := stream.Stage(func() error { return s.copyFiles(ctx, stream, "before the stop, copying") })
	if err == nil {
		err = s.checkOwners(stream)
	}
	if err == nil && s.opts.Synced != nil {
		if err = stream.Sync(); err == nil {
			err = s.opts.Synced(ctx)
		}
	}
	return err
}

// checkOwners is only for a stack that runs, whose programs rely on their files' owners.
func (s *source) checkOwners(stream *seed.Writer) error {
	if stream.LostOwner == "" || s.docker == nil || s.opts.Force { // The other end warns of it.
		return nil
	}
	return ProblemsError{{
		fmt.Sprintf("%q has an owner or group above %d, which a repo cannot have", stream.LostOwner, seed.MaxOwner),
		"Run its service as a user with a lower id, and change the owner of its files to that",
	}}
}

func (p *Project) sendOrigin(stream *seed.Writer) error {
	if len(p.aliases) == 0 && p.stopped == nil {
		return nil
	}
	return stream.Origin(seed.Origin{Aliases: p.aliases, Stopped: p.stopped})
}
