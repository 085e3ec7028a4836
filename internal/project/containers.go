package project

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/lazy"
)

// A member is a container of the project at the source.
type member struct {
	container.Summary
	// model is nil if only a hook can load the compose file.
	model *types.Project
	dir   string // Where its relative paths start, from the top of the folder.
}

func (m member) label(name string) string { return m.Labels[seed.ComposeLabel+name] }

func (m member) isRunning() bool {
	return m.State == container.StateRunning || m.State == container.StatePaused || m.State == container.StateRestarting
}

func (m member) service() (service types.ServiceConfig, known bool) {
	if m.model != nil {
		service, known = m.model.AllServices()[m.label("service")]
	}
	return service, known
}

func (s *source) list(ctx context.Context, all bool) ([]container.Summary, error) {
	found, err := s.docker.ContainerList(ctx, client.ContainerListOptions{All: all})
	if err != nil {
		return nil, fmt.Errorf("list containers at %q: %w", s.opts.DockerSocket, err)
	}
	return found.Items, nil
}

// findMembers leaves out the containers of `compose run`.
func (s *source) findMembers(ctx context.Context) error {
	all, err := s.list(ctx, true)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(c container.Summary) bool { return c.Labels[seed.ComposeLabel+"oneoff"] == "True" })
	runsIn := func(c container.Summary, folder string) bool {
		return sameFolder(c.Labels[seed.ComposeLabel+"project.working_dir"], filepath.Join(s.project.Dir, folder))
	}
	for _, stack := range s.project.stacks {
		other, before := "", len(s.members)
		for _, c := range all {
			if project := c.Labels[seed.ComposeLabel+"project"]; project == stack.model.Name {
				s.members = append(s.members, member{c, stack.model, stack.dir})
			} else if runsIn(c, stack.dir) {
				other = project
			}
		}
		if other != "" && len(s.members) == before {
			return fmt.Errorf("%q runs as the compose project %q, not %q, so its volumes would be missed; add COMPOSE_PROJECT_NAME=%s to its .env",
				filepath.Join(s.project.Dir, stack.dir), other, stack.model.Name, oneLine(other))
		}
	}
	for _, folder := range s.project.unloaded {
		s.warn("the compose file in %q loads only in its hook, so only what its containers use is copied", folder)
		for _, c := range all {
			if runsIn(c, folder) {
				s.members = append(s.members, member{Summary: c})
			}
		}
	}
	return nil
}

func sameFolder(a, b string) bool {
	a, errA := filepath.EvalSymlinks(a)
	b, errB := filepath.EvalSymlinks(b)
	return errA == nil && errB == nil && a == b
}

// checkMembers looks for services and data that the compose file alone would not lead to.
func (s *source) checkMembers(ctx context.Context) error {
	for _, m := range s.members {
		service, known := m.service()
		switch {
		case m.model != nil && !known && !m.isRunning() && !s.project.hooked:
			s.warn("the stopped container %q belongs to no service in the compose file, and was not copied", seed.ContainerName(m.Summary))
			continue
		case m.model == nil || s.project.hooked: // A hook may name further files and profiles.
		case !known:
			s.problem(nameFiles, "container %q runs the service %q, which the compose file does not have", seed.ContainerName(m.Summary), m.label("service"))
		case m.isRunning() && m.model.Services[service.Name].Name == "":
			s.problem("Add COMPOSE_PROFILES="+oneLine(strings.Join(service.Profiles, ","))+" to .env", "the running service %q is in a profile that the repo would not start", service.Name)
		}
		s.checkMounts(m)
		if err := s.checkLayer(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

const nameFiles = "If the stack was started with -f, list its files in .env, as in COMPOSE_FILE=compose.yaml:compose.prod.yaml"

func (s *source) checkMounts(m member) {
	service, known := m.service()
	placeholder := seed.PlaceholderFor(m.Summary)
	for _, mounted := range m.Mounts {
		i := slices.IndexFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool { return path.Clean(v.Target) == path.Clean(mounted.Destination) })
		isVolume := mounted.Type == mount.TypeVolume
		if isVolume && !slices.Contains(s.volumeNames, mounted.Name) {
			s.volumeNames = append(s.volumeNames, mounted.Name)
		}
		switch {
		case seed.IsUnnamed(mounted) && (i < 0 || service.Volumes[i].Source == ""):
			placeholder.Volumes[mounted.Destination] = mounted.Name
		case !known || s.project.hooked || len(service.VolumesFrom) > 0 || !mounted.RW:
		case isVolume && (i < 0 || m.model.Volumes[service.Volumes[i].Source].Name != mounted.Name):
			s.problem(nameFiles, "container %q keeps %q in the volume %q, where the compose file does not", seed.ContainerName(m.Summary), mounted.Destination, mounted.Name)
		case mounted.Type == mount.TypeBind && i < 0 && !service.UseAPISocket:
			s.problem(nameFiles, "container %q keeps %q in %q, which the compose file does not bind", seed.ContainerName(m.Summary), mounted.Destination, mounted.Source)
		case mounted.Type == mount.TypeBind && i >= 0 && service.Volumes[i].Type == types.VolumeTypeBind:
			// Docker Desktop puts a prefix of its own before a path.
			local := (&stack{project: s.project, folder: m.dir}).hostPath(service.Volumes[i].Source)
			if s.project.holds(local) && !strings.HasSuffix(realPath(mounted.Source), realPath(local)) {
				s.problem("Give --from the folder that the stack runs from, on Docker's own host",
					"container %q keeps %q in %q, and %q would be copied instead", seed.ContainerName(m.Summary), mounted.Destination, mounted.Source, local)
			}
		}
	}
	if len(placeholder.Volumes) > 0 {
		s.placeholders = append(s.placeholders, placeholder)
	}
	if !known && !slices.ContainsFunc(s.wantedImages, func(image Image) bool { return image.Names[0] == m.Image }) {
		s.wantedImages = append(s.wantedImages, Image{m.label("service"), []string{m.Image}})
	}
}

// regenerated matches the files that images write anew at each start, or can do without.
var regenerated = lazy.Regexp(`^/(tmp|run|dev|etc|proc|sys|var/(tmp|run|lock|cache|log|lib/(apt|dpkg))|(usr/)?s?bin|usr/(lib|include))(/|$)` +
	`|/(\.?cache|__pycache__|\.npm|tmp|logs?)(/|$)|\.(pid|log|sock|lock|pyc|tmp)$|/\.\w*_history$`)

// checkLayer looks for data in a container's own layer, which the new container would not have.
func (s *source) checkLayer(ctx context.Context, m member) error {
	diff, err := s.docker.ContainerDiff(ctx, m.ID, client.ContainerDiffOptions{})
	if err != nil {
		return fmt.Errorf("list the changed files of container %q: %w", seed.ContainerName(m.Summary), err)
	}
	var targets []string
	for _, mounted := range m.Mounts {
		targets = append(targets, mounted.Destination)
	}
	service, _ := m.service()
	for _, v := range service.Volumes { // The remedy adds one, which the old container lacks.
		targets = append(targets, v.Target)
	}
	for _, config := range service.Configs {
		targets = append(targets, cmp.Or(config.Target, "/"+config.Source))
	}
	for _, secret := range service.Secrets {
		targets = append(targets, secret.Target)
	}
	added := map[string]bool{}
	for _, change := range diff.Changes {
		added[change.Path] = change.Kind == container.ChangeAdd
	}
	for _, change := range diff.Changes {
		mounted := slices.ContainsFunc(targets, func(target string) bool { return target != "" && within(change.Path, path.Clean(target)) })
		if change.Kind == container.ChangeDelete || mounted || regenerated.MatchString(change.Path) {
			continue
		}
		found, err := s.docker.ContainerStatPath(ctx, m.ID, client.ContainerStatPathOptions{Path: change.Path})
		if err != nil || !found.Stat.Mode.IsRegular() || found.Stat.Size == 0 { // It may be gone by now.
			continue
		}
		top := change.Path
		for added[path.Dir(top)] {
			top = path.Dir(top)
		}
		local := m.label("service") + "-" + path.Base(top)
		copyOut := shellescape.QuoteCommand([]string{"docker", "-H", s.docker.DaemonHost(), "cp", "-a", seed.ContainerName(m.Summary) + ":" + top, filepath.Join(s.project.Dir, local)})
		s.problem(fmt.Sprintf("To keep it, add the volume %q to the service %q, and run: %s", "./"+local+":"+top, m.label("service"), copyOut),
			"container %q has written %q outside any volume, which would be lost", seed.ContainerName(m.Summary), change.Path)
		return nil
	}
	return ctx.Err()
}

func (s *source) attachVolumes(stream *seed.Writer) error {
	for _, placeholder := range s.placeholders {
		if err := stream.Placeholder(placeholder); err != nil {
			return err
		}
	}
	return nil
}
