package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// ErrInUse means that a running container can write what is to be copied, and
// that PackOptions.StopRunning would stop it.
var ErrInUse = errors.New("a copy made meanwhile could be corrupt")

// A writer is a container at the source that can write a volume or a part of the folder.
type writer struct{ id, name, what string }

func nameOf(c container.Summary) string {
	for _, name := range c.Names {
		if strings.Count(name, "/") == 1 { // The others are links.
			return name[1:]
		}
	}
	return c.ID
}

func (s *source) findWriters(ctx context.Context) ([]writer, error) {
	running, err := s.docker.ContainerList(ctx, client.ContainerListOptions{}) // Paused and restarting ones too.
	if err != nil {
		return nil, fmt.Errorf("list containers at %q: %w", s.opts.DockerSocket, err)
	}
	var writers []writer
	for _, c := range running.Items {
		for _, m := range c.Mounts {
			if m.RW && m.Type == mount.TypeVolume && slices.Contains(s.watched, m.Name) {
				writers = append(writers, writer{c.ID, nameOf(c), fmt.Sprintf("the volume %q", m.Name)})
				break
			}
			if m.RW && m.Type == mount.TypeBind && s.project.holds(m.Source) {
				writers = append(writers, writer{c.ID, nameOf(c), fmt.Sprintf("%q", m.Source)})
				break
			}
		}
	}
	return writers, nil
}

func (s *source) checkWriters(ctx context.Context) (err error) {
	if s.writers, err = s.findWriters(ctx); err != nil {
		return err
	}
	for _, w := range s.writers {
		details, err := s.docker.ContainerInspect(ctx, w.id, client.ContainerInspectOptions{})
		if err != nil {
			return fmt.Errorf("inspect container %q: %w", w.name, err)
		}
		if details.Container.HostConfig.AutoRemove {
			return fmt.Errorf("container %q can write %s, and was started with --rm, so stopping it would delete it; stop it yourself, or wait for it to end", w.name, w.what)
		}
	}
	if len(s.writers) > 0 && !s.opts.StopRunning {
		return fmt.Errorf("the running container %q can write %s, and %w; this stops it: %s",
			s.writers[0].name, s.writers[0].what, ErrInUse, s.command("stop", s.writers))
	}
	return nil
}

// stopWriters goes from the newest to the oldest, so an application stops before its database.
func (s *source) stopWriters(ctx context.Context) error {
	for _, w := range s.writers {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.opts.progress("stopping the container %s", w.name)
		s.stopped = slices.Insert(s.stopped, 0, w)
		// Docker finishes a stop that its client gave up on, which would outrun restart.
		if _, err := s.docker.ContainerStop(context.WithoutCancel(ctx), w.id, client.ContainerStopOptions{}); err != nil {
			return fmt.Errorf("stop container %q: %w", w.name, err)
		}
	}
	return nil
}

func (s *source) confirmUnwritten(ctx context.Context) error {
	writers, err := s.findWriters(ctx)
	if len(writers) > 0 {
		return fmt.Errorf("container %q started while %s was being copied; keep it stopped and try again", writers[0].name, writers[0].what)
	}
	return err
}

func (s *source) restart(ctx context.Context) error {
	var errs []error
	for _, w := range s.stopped {
		s.opts.progress("starting the container %s again", w.name)
		if _, err := s.docker.ContainerStart(ctx, w.id, client.ContainerStartOptions{}); err != nil {
			errs = append(errs, fmt.Errorf("container %q is still stopped (%w); run: %s", w.name, err, s.command("start", []writer{w})))
		}
	}
	return errors.Join(errs...)
}

func (s *source) stoppedWarning() []string {
	if len(s.stopped) == 0 {
		return nil
	}
	return []string{"containers were stopped at the source; to start them there again, run: " + s.command("start", s.stopped)}
}

// command works as printed.
func (s *source) command(verb string, writers []writer) string {
	words := []string{"docker", "-H", s.docker.DaemonHost(), verb}
	for _, w := range writers {
		words = append(words, w.name)
	}
	return shellescape.QuoteCommand(words)
}
