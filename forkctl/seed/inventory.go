package seed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"bulkhead/internal/lazy"
)

// ComposeLabel starts the names of compose's labels.
const ComposeLabel = "com.docker.compose."

var unnamedVolume = lazy.Regexp(`^[0-9a-f]{64}$`)

// IsUnnamed reports whether a mount is of a volume that Docker has named.
func IsUnnamed(m container.MountPoint) bool {
	return m.Type == mount.TypeVolume && unnamedVolume.MatchString(m.Name)
}

// ContainerName returns the name without its slash.
func ContainerName(c container.Summary) string {
	for _, name := range c.Names {
		if strings.Count(name, "/") == 1 { // The others are links.
			return name[1:]
		}
	}
	return c.ID
}

// PlaceholderFor returns one for a container of compose's, as yet without volumes.
func PlaceholderFor(c container.Summary) Placeholder {
	return Placeholder{
		Name: ContainerName(c), Image: c.ImageID, Volumes: map[string]string{},
		Project: c.Labels[ComposeLabel+"project"], Service: c.Labels[ComposeLabel+"service"], Number: cmp.Or(c.Labels[ComposeLabel+"container-number"], "1"),
	}
}

// Inventory is what a stream takes from a Docker that serves one repo.
type Inventory struct {
	Volumes      []Volume
	Images       []string
	Networks     []Network
	Placeholders []Placeholder
}

// TakeInventory lists the plain volumes, the networks that compose does not make, and the images that
// containers use. With no container, it takes all images that have a name.
func TakeInventory(ctx context.Context, docker *client.Client) (inventory Inventory, _ error) {
	volumes, volumesErr := docker.VolumeList(ctx, client.VolumeListOptions{})
	containers, containersErr := docker.ContainerList(ctx, client.ContainerListOptions{All: true})
	images, imagesErr := docker.ImageList(ctx, client.ImageListOptions{})
	networks, networksErr := docker.NetworkList(ctx, client.NetworkListOptions{})
	if err := errors.Join(volumesErr, containersErr, imagesErr, networksErr); err != nil {
		return inventory, fmt.Errorf("list what Docker has: %w", err)
	}
	used := map[string]bool{} // Volumes and images.
	for _, c := range containers.Items {
		placeholder := PlaceholderFor(c)
		for _, m := range c.Mounts {
			if used[m.Name] = true; IsUnnamed(m) {
				placeholder.Volumes[m.Destination] = m.Name
			}
		}
		if used[c.ImageID] = true; len(placeholder.Volumes) > 0 && c.Labels[ComposeLabel+"oneoff"] == "False" {
			inventory.Placeholders = append(inventory.Placeholders, placeholder)
		}
	}
	for _, v := range volumes.Items {
		if v.Options["device"] == "" && (used[v.Name] || !unnamedVolume.MatchString(v.Name)) {
			inventory.Volumes = append(inventory.Volumes, Volume{v.Name, v.Labels})
		}
	}
	slices.SortFunc(inventory.Volumes, func(a, b Volume) int { return cmp.Compare(a.Name, b.Name) })
	for _, image := range images.Items {
		names := slices.DeleteFunc(image.RepoTags, func(name string) bool { return name == "<none>:<none>" })
		if len(names) == 0 && used[image.ID] {
			names = []string{image.ID}
		}
		if used[image.ID] || len(containers.Items) == 0 {
			inventory.Images = append(inventory.Images, names...)
		}
	}
	slices.Sort(inventory.Images)
	for _, n := range networks.Items {
		if n.Labels[ComposeLabel+"project"] == "" && n.Driver == "bridge" && n.Name != "bridge" {
			inventory.Networks = append(inventory.Networks, Network{Name: n.Name, Internal: n.Internal})
		}
	}
	return inventory, nil
}

// SavedImages adds images from a Docker, and further names for them.
func (w *Writer) SavedImages(ctx context.Context, docker *client.Client, images []string, tags []Tag) error {
	if len(images) == 0 {
		return nil
	}
	saved, err := docker.ImageSave(ctx, images)
	if err == nil {
		defer saved.Close()
		err = w.Images(saved, tags)
	}
	if err != nil {
		return fmt.Errorf("copy images: %w", err)
	}
	return nil
}
