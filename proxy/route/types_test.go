package route_test

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/api/types/volume"

	"bulkhead/proxy/body"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// An unknown member is dropped, so each one that the daemon decodes must be modelled, refused or known to do nothing.
func TestBodiesCoverDockersTypes(t *testing.T) {
	dockers := map[string]any{
		"ContainerCreate": container.CreateRequest{}, "ContainerUpdate": container.UpdateConfig{}, "ImageCommit": container.Config{},
		"ContainerExec": container.ExecOptions{}, "ExecStart": container.ExecStartOptions{}, "SystemAuth": registry.AuthConfig{},
		"NetworkCreate": network.CreateRequest{}, "NetworkConnect": network.ConnectOptions{}, "NetworkDisconnect": network.DisconnectOptions{},
		"VolumeCreate": volume.CreateOptions{},
	}
	compared := 0
	for _, r := range route.Table {
		if r.Body != nil && r.Body != reflect.TypeFor[body.Opaque]() {
			compared += compareTypes(t, r.Operation, reflect.TypeOf(dockers[r.Operation]), r.Body)
		}
	}
	if compared < 250 {
		t.Errorf("only %d fields were compared", compared)
	}
	if oldest := request.VersionString(route.Oldest); oldest != api.MinSupportedAPIVersion {
		t.Errorf("the proxy serves API %s and later, and Docker %s", oldest, api.MinSupportedAPIVersion)
	}
}

func element(t reflect.Type) reflect.Type {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, t.Kind()) {
		t = t.Elem()
	}
	return t
}

func compareTypes(t *testing.T, where string, docker, ours reflect.Type) (compared int) {
	docker, ours = element(docker), element(ours)
	if docker.Kind() != reflect.Struct {
		return 0
	}
	for _, field := range reflect.VisibleFields(docker) {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name := cmp.Or(tag, field.Name)
		if field.Anonymous && tag == "" || name == "-" || isLeftOut(ours, name) {
			continue
		}
		if own, ok := fieldByJSONName(ours, name); ok {
			compared += 1 + compareTypes(t, where+"."+name, field.Type, own.Type)
		} else {
			t.Errorf("%s.%s is not classified", where, name)
		}
	}
	return compared
}
