package lookup

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"bulkhead/proxy/body"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// Touches lists the existing containers and volumes that a request reaches:
//
//   - its target, those that it names, and those that a prune may remove;
//   - of each such container, the volumes and the containers whose namespaces it has joined;
//   - of each volume, the containers that mount it.
//
// It makes the request name containers by id, as Target does. find may hide objects that the daemon lists.
func (d Daemon) Touches(r *request.Request, target Object, mounts []request.Mount, find func(route.Resource, string) (Object, error)) ([]Object, error) {
	t := &touched{daemon: d, find: find}
	if target.Kind == route.Container || target.Kind == route.Volume {
		t.add(target)
	}
	for _, mount := range mounts {
		if mount.Type == "volume" && mount.Source != "" {
			t.addIfPresent(route.Volume, mount.Source)
		}
	}
	t.addNamed(r)
	// Last, and not followed further: sharing a volume with a container does not reach its other volumes.
	for _, volume := range slices.Clone(t.objects) {
		if volume.Kind == route.Volume {
			t.addMounters(volume.Name)
		}
	}
	return t.objects, t.err
}

type touched struct {
	daemon  Daemon
	find    func(route.Resource, string) (Object, error)
	objects []Object
	err     error
}

func (t *touched) has(kind route.Resource, id string) bool {
	return slices.ContainsFunc(t.objects, func(o Object) bool { return o.Kind == kind && o.ID == id })
}

func (t *touched) add(object Object) {
	if t.has(object.Kind, object.ID) {
		return
	}
	t.objects = append(t.objects, object)
	for _, mount := range object.Details.Mounts {
		if mount.Type == "volume" {
			t.addIfPresent(route.Volume, mount.Name)
		}
	}
	host := object.Details.HostConfig
	for _, mode := range []string{host.NetworkMode, host.PidMode, host.IpcMode} {
		if name, joins := strings.CutPrefix(mode, "container:"); joins {
			t.addIfPresent(route.Container, name)
		}
	}
}

func (t *touched) lookUp(kind route.Resource, name string) (_ Object, found bool) {
	if t.err != nil || t.has(kind, name) {
		return Object{}, false
	}
	object, err := t.find(kind, name)
	if !IsNotFound(err) {
		t.err = err
	}
	return object, err == nil
}

func (t *touched) addIfPresent(kind route.Resource, name string) {
	if object, found := t.lookUp(kind, name); found {
		t.add(object)
	}
}

// pin adds a container and returns its id. A missing one is an error, since the name could come to mean another.
func (t *touched) pin(name string) string {
	if t.err != nil {
		return name
	}
	var container Object
	if container, t.err = t.find(route.Container, name); t.err != nil {
		return name
	}
	t.add(container)
	return container.ID
}

func (t *touched) pinJoined(mode string) string {
	if name, joins := strings.CutPrefix(mode, "container:"); joins {
		return "container:" + t.pin(name)
	}
	return mode
}

func (t *touched) addNamed(r *request.Request) {
	switch b := r.Body.(type) {
	case *body.ContainerCreate:
		host := b.HostConfig
		host.NetworkMode, host.PidMode, host.IpcMode = t.pinJoined(host.NetworkMode), t.pinJoined(host.PidMode), t.pinJoined(host.IpcMode)
		for i, entry := range host.VolumesFrom {
			name, _, _ := strings.Cut(entry, ":")
			host.VolumesFrom[i] = t.pin(name) + entry[len(name):]
		}
		for i, link := range host.Links { // A link copies the container's environment.
			name, alias, hasAlias := strings.Cut(link, ":")
			if !hasAlias {
				alias = name
			}
			host.Links[i] = t.pin(name) + ":" + alias
		}
	case *body.NetworkConnect:
		b.Container = t.pin(b.Container)
	case *body.NetworkDisconnect:
		b.Container = t.pin(b.Container)
	}
	switch r.Route.Operation {
	case "ImageBuild":
		if mode := r.Params.Text("networkmode"); mode != "" {
			r.Params["networkmode"] = t.pinJoined(mode)
		}
	case "ContainerPrune":
		for _, id := range t.containers("status", "created", "exited", "dead") {
			t.addIfPresent(route.Container, id)
		}
	case "VolumePrune":
		var unused struct{ Volumes []struct{ Name string } }
		t.list("/volumes", url.Values{}, "dangling", []string{"true"}, &unused)
		for _, volume := range unused.Volumes {
			t.addIfPresent(route.Volume, volume.Name)
		}
	}
}

func (t *touched) addMounters(volume string) {
	for _, id := range t.containers("volume", volume) {
		if container, found := t.lookUp(route.Container, id); found {
			t.objects = append(t.objects, container)
		}
	}
}

func (t *touched) containers(filter string, values ...string) (ids []string) {
	var found []struct {
		ID string `json:"Id"`
	}
	t.list("/containers/json", url.Values{"all": {"1"}}, filter, values, &found)
	for _, container := range found {
		ids = append(ids, container.ID)
	}
	return ids
}

func (t *touched) list(path string, query url.Values, filter string, values []string, out any) {
	if t.err != nil {
		return
	}
	var filters []byte
	if filters, t.err = json.Marshal(map[string][]string{filter: values}); t.err == nil {
		query.Set("filters", string(filters))
		t.err = t.daemon.Get(path, query, out)
	}
}
