package project

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
)

// A source is what is to come with a project's folder, and the Docker where the project runs today.
type source struct {
	project *Project
	opts    PackOptions
	docker  *client.Client // nil if there is none.
	members []member

	wantedImages []Image
	images       []string
	tags         []seed.Tag
	largestImage int64

	volumeNames  []string
	volumes      []volume.Volume
	watched      []string // Volumes whose data is copied, by themselves or with the folder.
	emptyVolumes []string
	placeholders []seed.Placeholder
	networks     []seed.Network

	toStop   []running
	problems ProblemsError
	warnings []string
}

func connect(socket string) (*client.Client, error) {
	host := socket
	if !strings.Contains(host, "://") {
		absolute, err := filepath.Abs(host)
		if err != nil {
			return nil, err
		}
		host = "unix://" + absolute
	}
	docker, err := client.New(client.WithHost(host))
	if err != nil {
		return nil, fmt.Errorf("use Docker at %q: %w", socket, err)
	}
	return docker, nil
}

// openSource finds what to copy, and refuses what it must. It only reads.
func (p *Project) openSource(ctx context.Context, opts PackOptions) (_ *source, err error) {
	s := &source{project: p, opts: opts, wantedImages: slices.Clone(p.Images), volumeNames: slices.Clone(p.Volumes)}
	steps := []func(context.Context) error{s.findExternals}
	if opts.DockerSocket != "" {
		if s.docker, err = connect(opts.DockerSocket); err != nil {
			return nil, err
		}
		steps = []func(context.Context) error{s.findMembers, s.checkMembers, s.findImages, s.findVolumes, s.findExternals, s.checkRunning}
	}
	for _, step := range steps {
		if err == nil {
			err = step(ctx)
		}
	}
	if len(s.problems) > 0 && (err == nil || errors.Is(err, ErrInUse)) { // Before anyone stops a container by hand.
		err = s.problems
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) close() {
	if s.docker != nil {
		s.docker.Close()
	}
}

func (s *source) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func (s *source) problem(remedy, format string, args ...any) {
	if s.opts.Force {
		s.warn(format, args...)
	} else {
		s.problems = append(s.problems, Problem{fmt.Sprintf(format, args...), remedy})
	}
}

func (s *source) findImages(ctx context.Context) error {
	saved := map[string]string{} // Names by their ids.
	for _, image := range s.wantedImages {
		found, created := "", ""
		for _, name := range image.Names {
			ref, err := reference.ParseDockerRef(name) // Adds ":latest"; saving a bare name would save every tag.
			if err != nil {
				continue
			}
			details, err := s.docker.ImageInspect(ctx, reference.FamiliarString(ref))
			if err != nil && !cerrdefs.IsNotFound(err) {
				return fmt.Errorf("inspect image %q: %w", name, err)
			}
			if err == nil && (found == "" || details.Created > created) {
				found, created = reference.FamiliarString(ref), details.Created
				saved[details.ID], s.largestImage = found, max(s.largestImage, details.Size)
			}
		}
		switch {
		case found == "":
			s.warn("the image %q of service %q is not at the source, so it will be pulled or built", image.Names[0], image.Service)
			continue
		case strings.Contains(found, "@"):
			s.warn("the image of service %q is named by digest, which a copy may lose; compose then pulls it again", image.Service)
		case len(image.Names) > 1:
			for _, name := range image.Names {
				s.tags = append(s.tags, seed.Tag{Source: found, Target: name})
			}
		}
		if !slices.Contains(s.images, found) {
			s.images = append(s.images, found)
		}
	}
	for _, placeholder := range s.placeholders { // Its image's name may have moved on to a newer one.
		if id := placeholder.Image; !slices.Contains(s.images, saved[id]) && !slices.Contains(s.images, id) {
			s.images = append(s.images, id)
		}
	}
	return nil
}

func (s *source) findVolumes(ctx context.Context) error {
	for _, name := range s.volumeNames {
		result, err := s.docker.VolumeInspect(ctx, name, client.VolumeInspectOptions{})
		switch v := result.Volume; {
		case cerrdefs.IsNotFound(err):
			s.warn("the volume %q is not at the source, so it has no data in the repo", name)
		case err != nil:
			return fmt.Errorf("inspect volume %q: %w", name, err)
		case v.Driver == "local" && v.Options["device"] == "":
			s.volumes = append(s.volumes, v)
			s.watched = append(s.watched, name)
		case s.project.holds(v.Options["device"]):
			s.watched = append(s.watched, name)
		case v.Options["type"] != "tmpfs":
			s.problem("Copy its data into a plain volume or into the folder, and use that in the compose file", "the volume %q keeps its data outside Docker, where a repo cannot reach it", name)
		}
	}
	return nil
}

func (s *source) copies(name string) bool {
	return slices.ContainsFunc(s.volumes, func(v volume.Volume) bool { return v.Name == name })
}

// holds reports whether a path of this machine is copied into /repo.
func (p *Project) holds(hostPath string) bool {
	resolved := realPath(hostPath)
	return filepath.IsAbs(hostPath) && slices.ContainsFunc(append([]string{p.realDir}, p.copies...), func(dir string) bool { return within(resolved, dir) })
}

func (s *source) copyImages(ctx context.Context, stream *seed.Writer) error {
	if len(s.images) > 0 {
		s.opts.progress("copying the images %s", strings.Join(s.images, ", "))
	}
	return stream.SavedImages(ctx, s.docker, s.images, s.tags)
}
