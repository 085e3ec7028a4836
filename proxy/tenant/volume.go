package tenant

import (
	"maps"
	"path"
	"slices"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/route"
)

func (s *Scope) confineVolume(v *body.VolumeCreate) (err error) {
	if v.Labels, err = s.label(v.Labels); err != nil || v.Name == "" {
		return err
	}
	_, err = s.reserveVolume(v.Name)
	return err
}

// reserveVolume is for a volume that the request would make if it were missing.
func (s *Scope) reserveVolume(name string) (lookup.Object, error) {
	volume, err := s.reserve(route.Volume, name, s.Tenant)
	if lookup.IsNotFound(err) {
		err = taken(route.Volume, name)
	}
	return volume, err
}

// confineMounts makes sure that each volume belongs to the tenant, including the anonymous ones.
func (s *Scope) confineMounts(c *body.ContainerCreate, image lookup.Object) error {
	host := c.HostConfig
	anonymous := slices.Concat(slices.Sorted(maps.Keys(c.Volumes)), slices.Sorted(maps.Keys(image.Details.Config.Volumes)))
	mounted := map[string]bool{}
	for target := range host.Tmpfs {
		mounted[path.Clean(target)] = true
	}
	for _, mount := range host.Mounts {
		mounted[path.Clean(mount.Target)] = true
	}
	if err := s.pinVolumesFrom(host.VolumesFrom, mounted); err != nil {
		return err
	}
	for _, bind := range host.Binds {
		parts := strings.Split(bind, ":")
		if len(parts) == 1 {
			anonymous = append(anonymous, bind)
			continue
		}
		if mounted[path.Clean(parts[1])] = true; path.IsAbs(parts[0]) {
			continue
		}
		if volume, err := s.reserveVolume(parts[0]); err != nil {
			return err
		} else if volume.ID == "" {
			s.newVolumes = append(s.newVolumes, parts[0])
		}
	}
	host.Binds = slices.DeleteFunc(host.Binds, func(bind string) bool { return !strings.Contains(bind, ":") })
	// Mounts is the only field in which an anonymous volume can have a label.
	for _, target := range anonymous {
		if target = path.Clean(target); !mounted[target] {
			mounted[target] = true
			mount := body.Mount{Type: "volume", Target: path.Join("/", target)}
			mount.VolumeOptions.DriverConfig.Name = host.VolumeDriver
			host.Mounts = append(host.Mounts, mount)
		}
	}
	for i := range host.Mounts {
		if err := s.confineMount(&host.Mounts[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scope) confineMount(mount *body.Mount) (err error) {
	switch mount.Type {
	case "image":
		mount.Source, err = s.idOf(route.Image, mount.Source)
	case "volume":
		if mount.VolumeOptions.Labels, err = s.label(mount.VolumeOptions.Labels); err == nil && mount.Source != "" {
			_, err = s.reserveVolume(mount.Source)
		}
	}
	return err
}

// pinVolumesFrom resolves entries of the form NAME[:MODE], and notes the targets that they bring.
func (s *Scope) pinVolumesFrom(entries []string, mounted map[string]bool) error {
	for i, entry := range entries {
		name, _, _ := strings.Cut(entry, ":")
		source, err := s.Find(route.Container, name)
		if err != nil {
			return err
		}
		entries[i] = source.ID + entry[len(name):]
		for _, mount := range source.Details.Mounts {
			mounted[mount.Destination] = true
		}
	}
	return nil
}
