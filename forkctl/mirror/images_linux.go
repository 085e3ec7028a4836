package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/client"

	"bulkhead/forkctl/progress"
	"bulkhead/forkctl/seed"
)

func (c *copier) copyImages(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(c.images)) {
		if err := c.copyImage(ctx, name, c.images[name]); err != nil {
			return fmt.Errorf("copy the image %s: %w", name, err)
		}
	}
	for _, m := range c.members { // Compose 1 and its successors name a built image differently.
		project, name := label(m.Summary, "project"), strings.TrimSuffix(m.details.Config.Image, ":latest")
		if names := []string{project + "-" + m.service(), project + "_" + m.service()}; slices.Contains(names, name) {
			for _, other := range names {
				if _, err := c.docker.ImageTag(ctx, client.ImageTagOptions{Source: name, Target: other}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// copyImage copies the image that a container runs, even if its name has moved on to a newer one.
func (c *copier) copyImage(ctx context.Context, name, id string) error {
	ref, err := reference.ParseDockerRef(name) // Adds ":latest"; saving a bare name would save every tag.
	_, isTag := ref.(reference.Tagged)
	if isTag = isTag && err == nil && !strings.HasPrefix(id, name); isTag {
		name = reference.FamiliarString(ref)
	}
	if _, err := c.docker.ImageInspect(ctx, id); err != nil {
		saved := id
		if now, err := c.Source.Docker.ImageInspect(ctx, name); isTag && err == nil && now.ID == id {
			saved = name // Dockers with different image stores agree on names, and not on ids.
		}
		archive, err := c.Source.Docker.ImageSave(ctx, []string{saved})
		if err != nil {
			return err
		}
		defer archive.Close()
		if err := seed.LoadImages(ctx, c.docker, progress.Reader(archive, "copy the image "+name, c.Progress)); err != nil || saved == name {
			return err
		}
	}
	if !isTag {
		return nil
	}
	_, err = c.docker.ImageTag(ctx, client.ImageTagOptions{Source: id, Target: name})
	return err
}
