package request

import (
	"maps"
	"path"
	"slices"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/refusal"
)

// Mount is something that a request would mount, by whichever field it asks.
type Mount struct {
	// Type is bind, volume, tmpfs, image or another type of Mounts, or filesystem for a
	// device or share that the local volume driver would mount.
	Type     string   `json:"type"`
	Source   string   `json:"source"` // a clean path, a volume's name, or a device
	Target   string   `json:"target"`
	ReadOnly bool     `json:"read_only"`
	Driver   string   `json:"driver"` // of a volume
	Options  []string `json:"options"`
	Field    string   `json:"field"`
}

// Resolver maps a clean, absolute bind source to the one that is judged and forwarded.
type Resolver func(source string) (string, error)

// Mounts lists what the request would mount, and rewrites its bind sources to match the list.
// A volume with driver options appears twice: as a volume, and as what the options mount.
func (r *Request) Mounts(resolve Resolver) ([]Mount, error) {
	m := mountList{resolve: resolve}
	switch b := r.Body.(type) {
	case *body.VolumeCreate:
		m.addVolume(Mount{Source: b.Name, Driver: b.Driver, Field: "DriverOpts"}, b.DriverOpts)
	case *body.ContainerCreate:
		host := b.HostConfig
		for i := range host.Binds {
			m.addBind(&host.Binds[i], host.VolumeDriver)
		}
		for i := range host.Mounts {
			m.addMount(&host.Mounts[i], host.VolumeDriver)
		}
		for _, target := range slices.Sorted(maps.Keys(host.Tmpfs)) {
			m.add(Mount{Type: "tmpfs", Target: target, Options: splitOptions(host.Tmpfs[target]), Field: "Tmpfs"})
		}
		for _, target := range slices.Sorted(maps.Keys(b.Volumes)) {
			m.addVolume(Mount{Target: target, Driver: host.VolumeDriver, Field: "Volumes"}, nil)
		}
	}
	return m.mounts, m.err
}

type mountList struct {
	resolve Resolver
	mounts  []Mount
	err     error
}

func (m *mountList) add(mount Mount) {
	if mount.Target != "" {
		mount.Target = path.Clean(mount.Target)
	}
	m.mounts = append(m.mounts, mount)
}

func (m *mountList) source(unsafePath string) string {
	if m.err != nil {
		return ""
	}
	if !path.IsAbs(unsafePath) {
		m.err = refusal.Malformed("the bind source %.200q is not an absolute path", unsafePath)
		return ""
	}
	source := path.Clean(unsafePath)
	if m.resolve != nil {
		source, m.err = m.resolve(source)
	}
	return source
}

// addBind reads "target" or "source:target[:options]". A source that is no absolute path names a volume.
func (m *mountList) addBind(bind *string, driver string) {
	parts := strings.Split(*bind, ":")
	if len(parts) == 1 {
		m.addVolume(Mount{Target: *bind, Driver: driver, Field: "Binds"}, nil)
		return
	}
	if len(parts) > 3 || parts[0] == "" || !path.IsAbs(parts[1]) {
		m.err = refusal.Malformed("invalid volume specification %.200q", *bind).WithHint("write SOURCE:/TARGET[:OPTIONS]")
		return
	}
	mount := Mount{Source: parts[0], Target: parts[1], Field: "Binds"}
	if len(parts) == 3 {
		mount.Options = splitOptions(parts[2])
		mount.ReadOnly = isReadOnly(mount.Options)
	}
	if !path.IsAbs(mount.Source) {
		mount.Driver = driver
		m.addVolume(mount, nil)
		return
	}
	mount.Type, mount.Source = "bind", m.source(mount.Source)
	if strings.Contains(mount.Source, ":") {
		m.err = refusal.Malformed("the bind source %.200q leads to a path with a colon", parts[0]).WithHint("use --mount")
	}
	parts[0] = mount.Source
	*bind = strings.Join(parts, ":")
	m.add(mount)
}

func (m *mountList) addMount(given *body.Mount, driver string) {
	mount := Mount{Type: given.Type, Source: given.Source, Target: given.Target, ReadOnly: given.ReadOnly, Field: "Mounts"}
	switch given.Type {
	case "volume":
		if mount.Driver = given.VolumeOptions.DriverConfig.Name; mount.Driver == "" {
			mount.Driver = driver
		}
		m.addVolume(mount, given.VolumeOptions.DriverConfig.Options)
		return
	case "bind":
		given.Source = m.source(given.Source)
		mount.Source, mount.Options = given.Source, splitOptions(given.BindOptions.Propagation)
	case "tmpfs":
		for _, option := range given.TmpfsOptions.Options {
			mount.Options = append(mount.Options, splitOptions(strings.Join(option, "="))...)
		}
	}
	m.add(mount)
}

// addVolume reads the options as the local driver does, which hands type, device and o to mount(2).
func (m *mountList) addVolume(volume Mount, options map[string]string) {
	volume.Type = "volume"
	if volume.Driver == "" {
		volume.Driver = "local"
	}
	m.add(volume)
	if volume.Driver != "local" || options["type"]+options["device"]+options["o"] == "" {
		return
	}
	backing := Mount{Type: "filesystem", Source: options["device"], Target: volume.Target, Field: volume.Field}
	backing.Options = splitOptions(options["o"])
	// The volume outlives this container, so only its own options make it read-only.
	backing.ReadOnly = isReadOnly(backing.Options)
	switch {
	case slices.Contains(backing.Options, "bind") || slices.Contains(backing.Options, "rbind"):
		options["device"] = m.source(options["device"])
		backing.Type, backing.Source = "bind", options["device"]
	case options["type"] == "tmpfs":
		backing.Type = "tmpfs"
	}
	m.add(backing)
}

func splitOptions(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

func isReadOnly(options []string) bool {
	return slices.Contains(options, "ro") && !slices.Contains(options, "rw")
}
