package dataroot

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// A Setting is a container's variable or label, with its value as the one word, or a command, which has no Name.
type Setting struct {
	Container, Name string
	Words           []string
}

// EditSettings passes each setting of every container to edit, which may change its words in place.
// If it does, no dockerd may be running.
func (d *DataRoot) EditSettings(edit func(Setting)) error {
	return d.each(func(c config) error {
		var before, after settings
		if d.read(c.ID, configFile, &before) != nil || d.read(c.ID, configFile, &after) != nil {
			return nil //nolint:nilerr // dockerd will not load this container either.
		}
		after.visit(strings.TrimPrefix(c.Name, "/"), edit)
		if reflect.DeepEqual(before, after) {
			return nil
		}
		var content struct{ Config members }
		if err := d.read(c.ID, configFile, &content); err != nil {
			return err
		}
		if err := content.Config.merge(after.Config); err != nil {
			return err
		}
		config, _ := json.Marshal(content.Config) // What was decoded encodes.
		args, _ := json.Marshal(after.Args)
		return d.edit(c.ID, configFile, members{"Config": config, "Args": args})
	})
}

// settings is the part of configFile that may hold credentials.
type settings struct {
	Path   string
	Args   []string
	Config struct {
		Env, Entrypoint, Cmd []string
		Labels               map[string]string
		Healthcheck          *struct{ Test []string } `json:",omitempty"`
	}
}

func (s *settings) visit(container string, edit func(Setting)) {
	variable := func(name, value string) string {
		words := []string{value}
		edit(Setting{container, name, words})
		return words[0]
	}
	for i, entry := range s.Config.Env {
		if name, value, found := strings.Cut(entry, "="); found && name != "" {
			s.Config.Env[i] = name + "=" + variable(name, value)
		}
	}
	for name, value := range s.Config.Labels {
		if name != "" && !strings.HasPrefix(name, "com.docker.compose.") {
			s.Config.Labels[name] = variable(name, value)
		}
	}
	command := func(start, rest []string) {
		words := slices.Concat(start, rest)
		edit(Setting{Container: container, Words: words})
		copy(rest, words[copy(start, words):])
	}
	command([]string{s.Path}, s.Args)
	command(s.Config.Entrypoint, s.Config.Cmd)
	if check := s.Config.Healthcheck; check != nil && len(check.Test) > 1 {
		command(nil, check.Test[1:])
	}
}

// merge writes the fields of a struct over the members, and those of a struct in it over theirs.
func (m members) merge(fields any) error {
	encoded, err := json.Marshal(fields)
	var changes members
	if err := errors.Join(err, json.Unmarshal(encoded, &changes)); err != nil {
		return err
	}
	for name, change := range changes {
		var inner members
		if json.Unmarshal(m[name], &inner) == nil && inner != nil && inner.merge(change) == nil {
			change, _ = json.Marshal(inner) // What was decoded encodes.
		}
		m[name] = change
	}
	return nil
}
