package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/mirror/files"
	"bulkhead/forkctl/mirror/shell"
	"bulkhead/forkctl/review"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
)

// helperDir is where a helper container has the tree that it reads.
const helperDir = "/bulkhead-mirror"

// hostPaths are a host's own, and no application's data.
var hostPaths = []string{
	"/proc", "/sys", "/dev", "/run", "/var/run", "/var/lib/docker", "/lib/modules", "/etc/localtime", "/etc/timezone", "/usr/share/zoneinfo",
}

// A stack is what a survey has found at the source.
type stack struct {
	Job
	project string
	members []*member
	// images are the ids of those to copy, by name.
	images map[string]string
	// trees start with the folder. outside has the paths that are bound from elsewhere, and may be nil.
	trees     []*tree
	outside   *tree
	areas     []*area
	databases []*service
}

// A member is a container of the project.
type member struct {
	container.Summary
	details container.InspectResponse
	running bool
}

func label(c container.Summary, name string) string { return c.Labels[seed.ComposeLabel+name] }

func (m *member) service() string { return label(m.Summary, "service") }

// A tree is the folder, a volume, or all that is bound from outside the folder.
type tree struct {
	*files.Tree
	// name is for messages and the manifest.
	name   string
	volume seed.Volume
	mounts []mount.Mount
}

func (j Job) survey(ctx context.Context) (*stack, error) {
	j.Progress("look at the source")
	s := &stack{Job: j, images: map[string]string{}, trees: []*tree{{name: "the folder"}}}
	others, err := s.findMembers(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(s.members) > 0:
		err = s.surveyDocker(ctx)
	case len(j.Spec.URLs) > 0:
		err = s.surveyFolder(ctx)
	default:
		return nil, fault.Errorf(fault.NotFound, "no compose project has containers from the folder %q at the source; those there are from %q", j.Source.Folder, others).
			Try("Name the folder on Docker's own host from which the stack was started, or start the stack")
	}
	if err != nil {
		return nil, err
	}
	return s, s.findData()
}

// findMembers returns the folders of the other projects.
func (s *stack) findMembers(ctx context.Context) (others []string, _ error) {
	docker := s.Source.Docker
	if docker == nil {
		return nil, nil
	}
	all, err := docker.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return nil, fmt.Errorf("list the source's containers: %w", err)
	}
	slices.SortFunc(all.Items, func(a, b container.Summary) int { return cmp.Compare(seed.ContainerName(a), seed.ContainerName(b)) })
	var byHand []string
	for _, c := range all.Items {
		dir := label(c, "project.working_dir")
		if dir == "" && s.Source.Checkpoint {
			byHand = append(byHand, seed.ContainerName(c))
		}
		if dir == "" || label(c, "oneoff") == "True" {
			continue
		}
		if !files.Within(dir, s.Source.Folder) {
			others = append(others, dir)
			continue
		}
		found, err := docker.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		if err != nil {
			return nil, fmt.Errorf("inspect %s: %w", seed.ContainerName(c), err)
		}
		slices.SortFunc(c.Mounts, func(a, b container.MountPoint) int { return cmp.Compare(a.Destination, b.Destination) })
		s.members = append(s.members, &member{c, found.Container, found.Container.State.Running || slices.Contains(s.Source.Ran, c.ID)})
		if dir == s.Source.Folder {
			s.project = label(c, "project")
		}
	}
	if len(byHand) > 0 {
		s.warnf("the mirror lacks the containers that compose has not made, and their volumes: %s", review.Some(byHand))
	}
	slices.Sort(others)
	return slices.Compact(others), nil
}

// surveyFolder is for a project that runs nowhere, and whose folder is on this host.
func (s *stack) surveyFolder(ctx context.Context) error {
	folder, err := s.Source.Describe(ctx, s.Source.Folder)
	if err != nil {
		return err
	}
	if s.trees[0].Tree, err = files.List(ctx, shell.Local{}, s.Source.Folder); err != nil {
		return fmt.Errorf("list %s: %w", s.Source.Folder, err)
	}
	s.project = folder.Project
	for _, name := range folder.Writable {
		s.addArea(s.trees[0], name, nil)
	}
	for _, name := range folder.Images {
		if s.Source.Docker != nil {
			if found, err := s.Source.Docker.ImageInspect(ctx, name); err == nil { // Or compose pulls it.
				s.images[name] = found.ID
			}
		}
	}
	return nil
}

func (s *stack) surveyDocker(ctx context.Context) error {
	s.trees[0].mounts = []mount.Mount{{Type: mount.TypeBind, Source: s.Source.Folder, Target: helperDir, ReadOnly: true}}
	type use struct {
		tree    *tree
		path    string
		by      *member
		mounted container.MountPoint
	}
	var uses []use
	for _, m := range s.members {
		s.images[m.details.Config.Image] = m.ImageID
		for _, mounted := range m.Mounts {
			t, name, err := s.treeOf(ctx, mounted)
			if err != nil {
				return err
			}
			if t != nil {
				uses = append(uses, use{t, name, m, mounted})
			}
		}
	}
	image, err := s.helperImage(ctx)
	if err != nil {
		return err
	}
	for _, t := range s.trees {
		if t.Tree, err = files.List(ctx, shell.Helper{Docker: s.Source.Docker, Image: image, Mounts: t.mounts}, helperDir); err != nil {
			return fmt.Errorf("list %s: %w", t.name, err)
		}
	}
	for _, u := range uses {
		s.addMount(u.tree, u.path, u.by, u.mounted)
	}
	return nil
}

// treeOf returns the tree that has a mount's files, and their path in it. It returns nil for what is not copied.
func (s *stack) treeOf(ctx context.Context, mounted container.MountPoint) (*tree, string, error) {
	source := path.Clean(mounted.Source)
	if mounted.Type == mount.TypeVolume {
		if i := slices.IndexFunc(s.trees, func(t *tree) bool { return t.volume.Name == mounted.Name }); i >= 0 {
			return s.trees[i], ".", nil
		}
		found, err := s.Source.Docker.VolumeInspect(ctx, mounted.Name, client.VolumeInspectOptions{})
		switch options := found.Volume.Options; {
		case err != nil || options["type"] == "tmpfs":
			return nil, "", err
		case strings.Contains(options["o"], "bind"):
			source = path.Clean(options["device"])
		default:
			s.trees = append(s.trees, &tree{
				name: "the volume " + mounted.Name, volume: seed.Volume{Name: mounted.Name, Labels: found.Volume.Labels},
				mounts: []mount.Mount{{Type: mount.TypeVolume, Source: mounted.Name, Target: helperDir, ReadOnly: true, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}},
			})
			return s.trees[len(s.trees)-1], ".", nil
		}
	} else if mounted.Type != mount.TypeBind {
		return nil, "", nil
	}
	if files.Within(source, s.Source.Folder) {
		name, err := filepath.Rel(s.Source.Folder, source)
		return s.trees[0], name, err
	}
	// Forks of a grand do not get its granted paths, and neither does its mirror.
	if s.Source.Checkpoint || source == "/" || files.Within(s.Source.Folder, source) || slices.ContainsFunc(hostPaths, func(dir string) bool { return files.Within(source, dir) }) {
		return nil, "", nil
	}
	if s.outside == nil {
		s.outside = &tree{name: "the paths outside the folder"}
		s.trees = append(s.trees, s.outside)
	}
	if !slices.ContainsFunc(s.outside.mounts, func(m mount.Mount) bool { return m.Source == source }) {
		s.outside.mounts = append(s.outside.mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: helperDir + source, ReadOnly: true})
	}
	return s.outside, source[1:], nil
}

// helperImage finds an image at the source that can read files, so that nothing has to be pulled there.
func (s *stack) helperImage(ctx context.Context) (string, error) {
	var last error
	for _, image := range append(slices.Compact(slices.Sorted(maps.Values(s.images))), "busybox") {
		if last = (shell.Helper{Docker: s.Source.Docker, Image: image}).Run(ctx, shell.Command{Script: files.Probe}); last == nil || ctx.Err() != nil {
			return image, last
		}
	}
	return "", fault.Errorf(fault.Unsupported, "none of the project's images has sh, find, stat, xargs and tar, with which its files are read: %v", last).
		Try("Give the source an image that has", "docker", "pull", "busybox")
}
