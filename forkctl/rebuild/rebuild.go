// Package rebuild remembers what applies have changed in a repo, so that its next up hook builds the images that are made from it.
//
// Only the hook knows which compose files and variables it uses. So the hook's own compose commands are wrapped.
package rebuild

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"bulkhead/internal/durable"
	"bulkhead/internal/reference"
)

const version = 1

//go:embed wrapper.bash
var wrapper string

// Pending is what has changed since the last up hook that succeeded.
type Pending struct {
	Version int `json:"version"`
	// Paths are relative to the working folder, and need not be UTF-8.
	Paths [][]byte `json:"paths"`
	// Services are those whose build section has changed.
	Services []string `json:"services"`
}

// Read takes a missing file for no changes.
func Read(file string) (Pending, error) {
	pending := Pending{Version: version}
	content, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(content, &pending)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return pending, fmt.Errorf("read the list of changes to build: %w", err)
	}
	if pending.Version != version {
		return pending, fmt.Errorf("the list of changes to build has version %d, and this Bulkhead reads %d: upgrade Bulkhead", pending.Version, version)
	}
	return pending, nil
}

// Add appends to the list in a file.
func Add(file string, paths, services []string) error {
	pending, err := Read(file)
	if err != nil {
		return err
	}
	for _, name := range paths {
		pending.Paths = append(pending.Paths, []byte(name))
	}
	pending.Services = append(pending.Services, services...)
	content, err := json.Marshal(pending)
	if err != nil {
		return err
	}
	return durable.WriteFile(file, content, 0o600)
}

// ChangedServices returns the services of a compose file that are built in another way than before.
func ChangedServices(old, now []byte) (names []string) {
	var before, after struct {
		Services map[string]struct{ Build any }
	}
	// What does not parse here fails the hook anyway.
	_, _ = yaml.Unmarshal(old, &before), yaml.Unmarshal(now, &after)
	for name, service := range after.Services {
		if !reflect.DeepEqual(service.Build, before.Services[name].Build) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Sandbox returns the tool and the files with which the up hook builds. There are none if nothing has changed.
func (p Pending) Sandbox() (tools, files map[string]string) {
	if len(p.Paths) == 0 {
		return nil, nil
	}
	var changes strings.Builder
	for _, name := range p.Paths {
		changes.WriteString(reference.WorkingDir + "/" + string(name) + "/\n")
	}
	for _, name := range p.Services {
		changes.WriteString("service " + name + "\n")
	}
	return map[string]string{"bulkhead-rebuild": wrapper}, map[string]string{"/.bulkhead/changes": changes.String()}
}
