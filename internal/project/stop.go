package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"al.essio.dev/pkg/shellescape"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
)

// ErrInUse means that a running container can write what is to be copied, and
// that PackOptions.StopRunning would stop it.
var ErrInUse = errors.New("a copy made meanwhile could be corrupt")

// running is a container at the source that a move stops.
type running struct {
	id, name string
	// writes is a volume or a part of the folder that it can write, if any.
	writes string
	// depth is the length of its service's longest chain of dependencies.
	depth  int
	always bool
}

// findRunning returns the containers that can write what is copied and, for a move, the project's others, which hold its ports.
func (s *source) findRunning(ctx context.Context) (found []running, _ error) {
	containers, err := s.list(ctx, false) // Paused and restarting ones too.
	for _, c := range containers {
		r, isMember := running{id: c.ID, name: seed.ContainerName(c), writes: s.writtenBy(c)}, false
		for _, m := range s.members {
			if m.label("project") == c.Labels[seed.ComposeLabel+"project"] && c.Labels[seed.ComposeLabel+"oneoff"] != "True" {
				r.depth, isMember = depthOf(m.model, c.Labels[seed.ComposeLabel+"service"], map[string]int{}), true
				break
			}
		}
		if !isMember {
			r.depth = len(containers) // It may use any of them.
		}
		if r.writes != "" || isMember && s.opts.StopRunning {
			found = append(found, r)
		}
	}
	slices.SortStableFunc(found, func(a, b running) int { return b.depth - a.depth })
	return found, err
}

func (s *source) writtenBy(c container.Summary) string {
	for _, m := range c.Mounts {
		if m.RW && m.Type == mount.TypeVolume && slices.Contains(s.watched, m.Name) {
			return fmt.Sprintf("the volume %q", m.Name)
		}
		if m.RW && m.Type == mount.TypeBind && s.project.holds(m.Source) {
			return fmt.Sprintf("%q", m.Source)
		}
	}
	return ""
}

func depthOf(model *types.Project, service string, known map[string]int) int {
	if _, seen := known[service]; !seen && model != nil {
		known[service] = 0
		for dependency := range model.Services[service].DependsOn {
			known[service] = max(known[service], 1+depthOf(model, dependency, known))
		}
	}
	return known[service]
}

func (s *source) checkRunning(ctx context.Context) (err error) {
	if s.toStop, err = s.findRunning(ctx); err != nil {
		return err
	}
	stop := []string{"docker", "-H", s.docker.DaemonHost(), "stop"}
	for i, c := range s.toStop {
		details, err := s.docker.ContainerInspect(ctx, c.id, client.ContainerInspectOptions{})
		if err != nil {
			return fmt.Errorf("inspect container %q: %w", c.name, err)
		}
		if details.Container.HostConfig.AutoRemove {
			return fmt.Errorf("container %q can write %s, and was started with --rm, so stopping it would delete it; stop it yourself, or wait for it to end", c.name, cmp.Or(c.writes, "to the project"))
		}
		s.toStop[i].always, stop = details.Container.HostConfig.RestartPolicy.IsAlways(), append(stop, c.name)
	}
	if len(s.toStop) > 0 && !s.opts.StopRunning {
		return fmt.Errorf("the running container %q can write %s, and %w; this stops it: %s",
			s.toStop[0].name, s.toStop[0].writes, ErrInUse, shellescape.QuoteCommand(stop))
	}
	return nil
}

// stop takes an application before its database, and containers of the same depth at once.
func (s *source) stop(ctx context.Context) error {
	if len(s.toStop) == 0 {
		return nil
	}
	if err := s.checkRunning(ctx); err != nil { // The copy so far may have taken hours.
		return err
	}
	stopped := &seed.Stopped{Host: s.docker.DaemonHost()}
	errs := make([]error, len(s.toStop))
	var stopping sync.WaitGroup
	for i, c := range s.toStop {
		if i == 0 || c.depth != s.toStop[i-1].depth {
			if stopping.Wait(); ctx.Err() != nil || errors.Join(errs...) != nil {
				break
			}
		}
		s.opts.progress("stopping the container %s", c.name)
		s.project.stopped, stopped.Containers = stopped, slices.Insert(stopped.Containers, 0, c.name)
		if c.always {
			stopped.Always = append(stopped.Always, c.name)
		}
		// Docker finishes a stop that its client gave up on, which would outrun Restart.
		stopping.Go(func() { errs[i] = s.stopOne(context.WithoutCancel(ctx), c) })
	}
	stopping.Wait()
	return errors.Join(append(errs, ctx.Err())...)
}

func (s *source) stopOne(ctx context.Context, c running) (err error) {
	if c.always { // Or a reboot would start it, with its old data, on production's ports.
		err = setRestartPolicy(ctx, s.docker, c.id, container.RestartPolicyUnlessStopped)
	}
	if err == nil {
		_, err = s.docker.ContainerStop(ctx, c.id, client.ContainerStopOptions{})
	}
	if err != nil {
		return fmt.Errorf("stop container %q: %w", c.name, err)
	}
	return nil
}

func setRestartPolicy(ctx context.Context, docker *client.Client, name string, policy container.RestartPolicyMode) error {
	_, err := docker.ContainerUpdate(ctx, name, client.ContainerUpdateOptions{RestartPolicy: &container.RestartPolicy{Name: policy}})
	return err
}

func (s *source) confirmUnwritten(ctx context.Context) error {
	if s.docker == nil {
		return nil
	}
	found, err := s.findRunning(ctx)
	if len(found) > 0 {
		return fmt.Errorf("container %q started while %s was being copied; keep it stopped and try again", found[0].name, cmp.Or(found[0].writes, "the project"))
	}
	return err
}

// Restart starts the containers that Pack has stopped, if any.
func (p *Project) Restart(ctx context.Context, opts PackOptions) error {
	stopped := p.stopped
	if p.stopped = nil; stopped == nil {
		return nil
	}
	docker, err := connect(opts.DockerSocket)
	if err == nil {
		defer docker.Close()
		for _, name := range stopped.Containers {
			opts.progress("starting the container %s again", name)
			_, startErr := docker.ContainerStart(ctx, name, client.ContainerStartOptions{})
			err = errors.Join(err, startErr)
		}
		for _, name := range stopped.Always {
			err = errors.Join(err, setRestartPolicy(ctx, docker, name, container.RestartPolicyAlways))
		}
	}
	if err != nil {
		return fmt.Errorf("the old containers could not all be started again (%w); run: %s", err, stopped.StartCommand())
	}
	return nil
}
