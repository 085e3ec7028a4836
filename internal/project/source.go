package project

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
)

// A source is the Docker daemon where the project runs today, and what is to come from it.
type source struct {
	project  *Project
	opts     PackOptions
	docker   *client.Client
	images   []string
	tags     []seed.Tag
	volumes  []volume.Volume
	watched  []string // Volumes whose data is copied, by themselves or with the folder.
	writers  []writer
	stopped  []writer
	warnings []string
}

// openSource finds what to copy, and refuses what it must. It only reads.
func (p *Project) openSource(ctx context.Context, opts PackOptions) (*source, error) {
	host := opts.DockerSocket
	if !strings.Contains(host, "://") {
		socket, err := filepath.Abs(host)
		if err != nil {
			return nil, err
		}
		host = "unix://" + socket
	}
	docker, err := client.New(client.WithHost(host))
	if err != nil {
		return nil, fmt.Errorf("use Docker at %q: %w", opts.DockerSocket, err)
	}
	s := &source{project: p, opts: opts, docker: docker}
	for _, folder := range p.unloaded {
		s.warn("the compose file in %q loads only in its hook, so its images and volumes were not copied", folder)
	}
	for _, step := range []func(context.Context) error{s.checkContainers, s.findImages, s.findVolumes, s.checkWriters} {
		if err := step(ctx); err != nil {
			docker.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *source) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// checkContainers looks for data that the compose file alone would not lead to.
func (s *source) checkContainers(ctx context.Context) error {
	all, err := s.docker.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return fmt.Errorf("list containers at %q: %w", s.opts.DockerSocket, err)
	}
	for dir, name := range s.project.names {
		var other string
		found := false
		for _, c := range all.Items {
			switch project := c.Labels["com.docker.compose.project"]; {
			case project == name:
				found = true
				s.warnOfOtherVolumes(c)
			case sameFolder(c.Labels["com.docker.compose.project.working_dir"], dir):
				other = project
			}
		}
		if other != "" && !found {
			return fmt.Errorf("%q runs as the compose project %q, not %q, so its volumes would be missed; add COMPOSE_PROJECT_NAME=%s to its .env",
				dir, other, name, oneLine(other))
		}
	}
	return nil
}

func sameFolder(a, b string) bool {
	a, errA := filepath.EvalSymlinks(a)
	b, errB := filepath.EvalSymlinks(b)
	return errA == nil && errB == nil && a == b
}

func (s *source) warnOfOtherVolumes(c container.Summary) {
	for _, m := range c.Mounts {
		if m.Type == mount.TypeVolume && !slices.Contains(s.project.Volumes, m.Name) {
			s.warn("container %q keeps %q in a volume that the compose file does not name, which was not copied", nameOf(c), m.Destination)
		}
	}
}

func (s *source) findImages(ctx context.Context) error {
	for _, image := range s.project.Images {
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
	return nil
}

func (s *source) findVolumes(ctx context.Context) error {
	for _, name := range s.project.Volumes {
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
			s.warn("the volume %q keeps its data outside Docker, and was not copied", name)
		}
	}
	return nil
}

// holds reports whether a path of this machine is in the project's folder.
func (p *Project) holds(hostPath string) bool {
	resolved, err := filepath.EvalSymlinks(hostPath)
	return err == nil && within(resolved, p.realDir)
}

func (s *source) copyImages(ctx context.Context, stream *seed.Writer) error {
	if len(s.images) == 0 {
		return nil
	}
	s.opts.progress("copying the images %s", strings.Join(s.images, ", "))
	saved, err := s.docker.ImageSave(ctx, s.images)
	if err == nil {
		defer saved.Close()
		err = stream.Images(saved, s.tags)
	}
	if err != nil {
		return fmt.Errorf("copy images: %w", err)
	}
	return nil
}
