package mirror

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
)

// prepared is the target once it has its containers.
type prepared struct {
	docker      *client.Client
	credentials []rekey.Credential
	containers  []container.Summary

	fetchedFiles, fetchedBytes int64
}

// prepare gives the target all but the data of its databases.
func (c *copier) prepare(ctx context.Context) (err error) {
	if c.docker, err = c.target.Start(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{c.clearTarget, c.copyImages, c.copyNetworks, c.copyFiles, c.attachUnnamedVolumes} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := c.target.SetOrigin(c.project, c.aliases()); err != nil {
		return err
	}
	if c.credentials, err = c.target.ReplaceCredentials(ctx, c.knownCredentials()); err != nil {
		return err
	}
	if c.docker, err = c.target.Start(ctx); err != nil {
		return err
	}
	if err := c.target.CreateContainers(ctx); err != nil {
		return err
	}
	list, err := c.docker.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return err
	}
	// A placeholder that is still there is of a service that compose does not know.
	c.containers = slices.DeleteFunc(list.Items, seed.IsPlaceholder)
	for _, m := range c.members {
		if m.running && c.counterpart(m) == nil {
			c.warnf("the compose file has no service %s, so the mirror lacks the container %s; if the stack was started with -f or --profile, set COMPOSE_FILE or COMPOSE_PROFILES in its .env",
				m.service(), seed.ContainerName(m.Summary))
		}
	}
	_, err = c.docker.ImagePrune(ctx, client.ImagePruneOptions{})
	return err
}

// clearTarget leaves of the last copy only what can spare a transfer.
func (c *copier) clearTarget(ctx context.Context) error {
	containers, containersErr := c.docker.ContainerList(ctx, client.ContainerListOptions{All: true})
	volumes, err := c.docker.VolumeList(ctx, client.VolumeListOptions{})
	images, imagesErr := c.docker.ImageList(ctx, client.ImageListOptions{})
	err = cmp.Or(containersErr, imagesErr, err)
	for _, old := range containers.Items {
		if err == nil {
			_, err = c.docker.ContainerRemove(ctx, old.ID, client.ContainerRemoveOptions{Force: true})
		}
	}
	for _, old := range volumes.Items {
		if err == nil && !slices.ContainsFunc(c.trees, func(t *tree) bool { return t.volume.Name == old.Name }) {
			_, err = c.docker.VolumeRemove(ctx, old.Name, client.VolumeRemoveOptions{})
		}
	}
	supplied := slices.Collect(maps.Values(c.images))
	for _, old := range images.Items {
		if err == nil && len(old.RepoDigests) == 0 && !slices.Contains(supplied, old.ID) { // Compose builds it again, from today's files.
			err = c.untag(ctx, old.RepoTags)
		}
	}
	if err == nil {
		_, err = c.docker.NetworkPrune(ctx, client.NetworkPruneOptions{})
	}
	return err
}

func (c *copier) untag(ctx context.Context, names []string) error {
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "<none>:<none>" }) {
		if _, err := c.docker.ImageRemove(ctx, name, client.ImageRemoveOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// copyNetworks makes those that compose expects to exist.
func (c *copier) copyNetworks(ctx context.Context) error {
	seen := map[string]bool{"bridge": true, "host": true, "none": true}
	for _, m := range c.members {
		if m.NetworkSettings == nil {
			continue
		}
		for name := range m.NetworkSettings.Networks {
			if seen[name] {
				continue
			}
			seen[name] = true
			found, err := c.Source.Docker.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
			maker := found.Network.Labels[seed.ComposeLabel+"project"]
			if err != nil || slices.ContainsFunc(c.members, func(m *member) bool { return label(m.Summary, "project") == maker }) {
				continue // If compose needs one that is gone, it says so.
			}
			if err := (seed.Network{Name: name, Internal: found.Network.Internal}).Create(ctx, c.docker); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copier) attachUnnamedVolumes(ctx context.Context) error {
	for _, m := range c.members {
		placeholder := seed.PlaceholderFor(m.Summary)
		for _, mounted := range m.Mounts {
			if seed.IsUnnamed(mounted) {
				placeholder.Volumes[mounted.Destination] = mounted.Name
			}
		}
		if len(placeholder.Volumes) > 0 {
			if err := placeholder.Create(ctx, c.docker); err != nil {
				return err
			}
		}
	}
	return nil
}

// counterpart returns the target's container for one of the source's, or nil.
func (c *copier) counterpart(m *member) *container.Summary {
	for i, made := range c.containers {
		if !slices.ContainsFunc([]string{"project", "service", "container-number"}, func(name string) bool { return label(made, name) != label(m.Summary, name) }) {
			return &c.containers[i]
		}
	}
	return nil
}

// containerOf returns the target's container that is to hold a database.
func (c *copier) containerOf(db *service) (*container.Summary, error) {
	if db.member != nil && c.counterpart(db.member) != nil {
		return c.counterpart(db.member), nil
	}
	if i := slices.IndexFunc(c.containers, func(made container.Summary) bool { return label(made, "service") == db.name }); i >= 0 && db.member == nil {
		return &c.containers[i], nil
	}
	return nil, fault.Errorf(fault.Failed, "compose has made no container for the service %s, which is to hold a database", db.name).
		Try("Check its name. If it is in another file or a profile, set COMPOSE_FILE or COMPOSE_PROFILES in the folder's .env")
}

func (c *copier) toResume() (ids []string) {
	for _, m := range c.members {
		if made := c.counterpart(m); made != nil && m.running {
			ids = append(ids, made.ID)
		}
	}
	for _, db := range c.databases {
		if made, err := c.containerOf(db); err == nil && len(ids) > 0 && db.url != nil && !slices.Contains(ids, made.ID) {
			ids = append(ids, made.ID)
		}
	}
	return ids
}
