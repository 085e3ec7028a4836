package dataroot

import (
	"path"
	"strings"
)

// Object is a container, or the image that a tag stands for.
type Object struct {
	ID, Image string
	Running   bool
}

// Inventory is what a data-root holds.
type Inventory struct {
	// Containers are by name, and Images by tag.
	Containers, Images map[string]Object
	// Writable are the clean paths in the cell that some container binds for writing.
	Writable []string
	// Data are those of them that are not the folder of the container's own compose file.
	Data []string
}

// description is the part of configFile that an Inventory needs.
type description struct {
	Name   string
	Config struct {
		Image  string
		Labels struct {
			Folder string `json:"com.docker.compose.project.working_dir"`
		}
	}
	MountPoints map[string]struct {
		Type, Name, Source string
		RW                 bool
	}
}

// Inventory leaves out what cannot be read, as dockerd does.
func (d *DataRoot) Inventory() (Inventory, error) {
	const longest = 512
	clip := func(text string) string { return strings.Clone(text[:min(len(text), longest)]) }
	found := Inventory{Containers: map[string]Object{}, Images: map[string]Object{}}
	err := d.each(func(c config) error {
		var described description
		if d.read(c.ID, configFile, &described) != nil {
			return nil
		}
		found.Containers[clip(strings.TrimPrefix(described.Name, "/"))] = Object{c.ID, clip(described.Config.Image), c.State.Running}
		for _, mount := range described.MountPoints {
			if mount.Type == "volume" { // The local driver can bind a folder.
				var options struct{ MountDevice string }
				_ = d.readJSON(path.Join(VolumesDir, mount.Name, "opts.json"), &options) // Most have none.
				mount.Source = options.MountDevice
			}
			if source := path.Clean(mount.Source); mount.RW && path.IsAbs(source) {
				if found.Writable = append(found.Writable, source); source != described.Config.Labels.Folder {
					found.Data = append(found.Data, source)
				}
			}
		}
		return nil
	})
	var tags struct{ Repositories map[string]map[string]string }
	_ = d.readJSON("image/overlay2/repositories.json", &tags) // There once dockerd has run.
	for _, repository := range tags.Repositories {
		for tag, id := range repository {
			if !strings.Contains(tag, "@") {
				short := strings.TrimPrefix(id, "sha256:")
				found.Images[clip(tag)] = Object{ID: id, Image: short[:min(len(short), 12)]}
			}
		}
	}
	return found, err
}
