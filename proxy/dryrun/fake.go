package dryrun

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/distribution/reference"

	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// object is enough of an inspect's reply, of any kind, for a client to go on.
type object struct {
	ID                     string `json:"Id"`
	Name                   string
	Labels                 map[string]string
	RepoTags               []string `json:",omitempty"`
	Config                 struct{ Labels map[string]string }
	State, NetworkSettings struct{}
}

// fakeDaemon has every image, remembers what is created, and does nothing.
type fakeDaemon struct {
	mu      sync.Mutex
	objects map[route.Resource]map[string]object
	// invented, unless nil, makes every container and volume exist, with these labels.
	invented map[string]string
}

func newFakeDaemon() *fakeDaemon {
	return &fakeDaemon{objects: map[route.Resource]map[string]object{route.Container: {}, route.Network: {}, route.Volume: {}}}
}

func idOf(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

func (d *fakeDaemon) add(kind route.Resource, name string, labels map[string]string) object {
	made := object{ID: idOf(name), Name: name, Labels: labels}
	if made.Config.Labels = labels; kind == route.Volume {
		made.ID = name
	}
	d.objects[kind][name], d.objects[kind][made.ID] = made, made
	return made
}

func (d *fakeDaemon) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	status, reply := d.answer(in)
	w.Header().Set("Api-Version", request.VersionString(route.Newest))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // A client that has gone needs no reply.
}

func (d *fakeDaemon) answer(in *http.Request) (int, any) {
	failure := func(status int, message string) (int, any) { return status, map[string]string{"message": message} }
	r, err := request.Parse(in)
	if err != nil {
		return failure(http.StatusBadRequest, err.Error())
	}
	switch r.Route.Operation {
	case "SystemPing", "SystemPingHead", "SystemInfo", "VolumeList", "NetworkConnect", "NetworkDisconnect":
		return http.StatusOK, struct{}{}
	case "SystemVersion":
		return http.StatusOK, map[string]string{"ApiVersion": request.VersionString(route.Newest)}
	case "ContainerList", "NetworkList", "ImageList":
		return http.StatusOK, []object{}
	case "ImageInspect":
		image := object{ID: "sha256:" + idOf(r.Name), RepoTags: []string{r.Name}}
		if named, err := reference.ParseDockerRef(r.Name); err == nil {
			image.RepoTags[0] = reference.FamiliarString(named)
		}
		return http.StatusOK, image
	case "ContainerCreate", "NetworkCreate", "VolumeCreate":
		var asked struct {
			Name   string
			Labels map[string]string
		}
		if err := json.NewDecoder(in.Body).Decode(&asked); err != nil {
			return failure(http.StatusBadRequest, err.Error())
		}
		return http.StatusCreated, d.add(r.Route.Resource, cmp.Or(r.Params.Text("name"), asked.Name, "anonymous"), asked.Labels)
	case "ContainerInspect", "NetworkInspect", "VolumeInspect":
		if found, ok := d.objects[r.Route.Resource][strings.TrimPrefix(r.Name, "/")]; ok {
			return http.StatusOK, found
		}
		if d.invented != nil && r.Route.Resource != route.Network {
			return http.StatusOK, d.add(r.Route.Resource, r.Name, d.invented)
		}
		return failure(http.StatusNotFound, r.Name+" not found")
	}
	return failure(http.StatusNotImplemented, "a dry run does not support "+r.Route.Operation)
}
