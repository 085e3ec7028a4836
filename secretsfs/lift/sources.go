package lift

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"bulkhead/internal/pathutil"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs/envfile"
)

// A source is a file that may hold credentials, and the ways in which the project uses it.
type source struct {
	name string
	// interpolates are the stacks whose compose files may name its variables.
	interpolates []Stack
	// asDotenv and asRaw are the formats in which services have it as an env_file.
	asDotenv, asRaw bool
	// shadowed is set if the variables that its values name can come from another file.
	shadowed bool
	// secretNames are its names under `secrets`.
	secretNames []string
	// otherUse names a use of the file for which a reference would not do.
	otherUse string
	mounts   []mount
	// users are the services that have it as an env_file.
	users []*service
}

func (s *source) isEnvFile() bool {
	return s.asDotenv || s.asRaw || len(s.interpolates) > 0 || len(s.secretNames) == 0
}

// A mount is a bind through which a service sees a source.
type mount struct {
	service *service
	// exact is set if the bind is of the file, and not of a folder that has it.
	exact bool
}

func (m mount) String() string {
	return fmt.Sprintf("service %q mounts the file, and may read it", m.service.name)
}

// findSources returns the .env files first, so that their variables get the plain keys.
func findSources(r Request) ([]*source, error) {
	f := &finder{folder: r.Folder, unalias: r.Unalias, otherUses: map[string]string{}}
	f.addInterpolated(envfile.Name, r.Stacks)
	for _, stack := range r.Stacks {
		f.addInterpolated(path.Join(stack.Dir, envfile.Name), r.Stacks)
	}
	for _, stack := range r.Stacks {
		config, err := stack.Render(nil)
		if err != nil {
			return nil, err
		}
		for _, project := range decodeProjects(config) {
			f.addProject(stack, project, r.Stacks)
		}
	}
	if r.File != "" {
		name, err := r.Folder.Resolve(r.File)
		if err != nil {
			return nil, &FileError{r.File, err}
		}
		if f.sources = slices.DeleteFunc(f.sources, func(s *source) bool { return s.name != name }); len(f.sources) == 0 {
			f.addInterpolated(r.File, r.Stacks)
		}
	}
	for _, s := range f.sources {
		if s.otherUse = f.otherUses[s.name]; len(s.secretNames) > 0 && s.isEnvFile() {
			s.otherUse = "compose reads it both as an env file and as a secret"
		}
		for _, b := range f.binds {
			if b.name == "." || pathutil.Within(s.name, b.name) {
				s.mounts = append(s.mounts, mount{b.service, b.name == s.name})
			}
		}
	}
	return f.sources, nil
}

type finder struct {
	folder    Folder
	unalias   func(string) string
	sources   []*source
	binds     []bind
	otherUses map[string]string
}

type bind struct {
	name    string
	service *service
}

// locate turns a path of a compose file into a name in the folder, or "".
func (f *finder) locate(dir, written string) string {
	if written == "" {
		return ""
	}
	if !path.IsAbs(written) && written[0] != '~' {
		written = path.Join(reference.WorkingDir, dir, written)
	}
	name, inside := strings.CutPrefix(f.unalias(path.Clean(written))+"/", reference.WorkingDir+"/")
	if name, err := f.folder.Resolve(path.Clean(name)); inside && err == nil {
		return name
	}
	return ""
}

// source returns one that is not kept for a path outside the folder.
func (f *finder) source(dir, written string) *source {
	name := f.locate(dir, written)
	if i := slices.IndexFunc(f.sources, func(s *source) bool { return s.name == name }); i >= 0 {
		return f.sources[i]
	}
	s := &source{name: name}
	if name != "" {
		f.sources = append(f.sources, s)
	}
	return s
}

// addInterpolated adds a file for the stack beside it. With none there, any may use it, as by an include.
func (f *finder) addInterpolated(name string, stacks []Stack) {
	if i := slices.IndexFunc(stacks, func(stack Stack) bool { return stack.Dir == path.Dir(name) }); i >= 0 {
		stacks = stacks[i : i+1]
	}
	s := f.source(".", name)
	for _, stack := range stacks {
		if !slices.ContainsFunc(s.interpolates, func(known Stack) bool { return known.Dir == stack.Dir }) {
			s.interpolates = append(s.interpolates, stack)
		}
	}
}

func (f *finder) addProject(stack Stack, p project, stacks []Stack) {
	for _, name := range slices.Sorted(maps.Keys(p.Services)) {
		service := p.Services[name]
		service.name = name
		for _, file := range service.EnvFile {
			s := f.source(stack.Dir, file.Path)
			if s.name != "" && path.Base(file.Path) == envfile.Name && len(s.interpolates) == 0 {
				f.addInterpolated(s.name, stacks)
			}
			s.asRaw, s.asDotenv = s.asRaw || file.Format == "raw", s.asDotenv || file.Format != "raw"
			s.shadowed = s.shadowed || s.name != f.locate(stack.Dir, envfile.Name)
			s.users = append(s.users, &service)
		}
		for _, secret := range service.Secrets {
			s := f.source(stack.Dir, p.Secrets[secret.Source].File)
			s.secretNames = append(s.secretNames, secret.Source)
		}
		for _, volume := range service.Volumes {
			written, _, _ := strings.Cut(volume.Source, ":")
			if named, ok := p.Volumes[written]; ok {
				written = named.DriverOpts.Device
			}
			if name := f.locate(stack.Dir, written); name != "" {
				f.binds = append(f.binds, bind{name, &service})
			}
		}
		for _, secret := range service.Build.Secrets {
			f.otherUses[f.locate(stack.Dir, p.Secrets[secret.Source].File)] = fmt.Sprintf("the build of service %q reads it", name)
		}
		for _, config := range service.Configs {
			f.otherUses[f.locate(stack.Dir, p.Configs[config.Source].File)] = fmt.Sprintf("service %q has it as a config", name)
		}
		for _, file := range service.LabelFile {
			f.otherUses[f.locate(stack.Dir, file.Path)] = fmt.Sprintf("service %q takes labels from it", name)
		}
	}
}

// project is the part of a compose file that names files. compose-go's loader
// cannot be used for this, since it opens whatever paths it is given.
type project struct {
	Services         map[string]service
	Secrets, Configs map[string]struct{ File string }
	Volumes          map[string]struct {
		DriverOpts struct{ Device string } `yaml:"driver_opts"`
	}
}

type service struct {
	name                      string
	Environment               map[string]string
	EnvFile                   entries `yaml:"env_file"`
	LabelFile                 entries `yaml:"label_file"`
	Secrets, Configs, Volumes entries
	Build                     struct{ Secrets entries }
}

type entry struct{ Path, Format, Source string }

// entries is a list in which an item, or the list itself, may be just a string.
type entries []entry

func (e *entries) UnmarshalYAML(node *yaml.Node) error {
	items := node.Content
	if node.Kind == yaml.ScalarNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		var next entry
		if item.Decode(&next.Path) == nil {
			next.Source = next.Path
		} else if err := item.Decode(&next); err != nil {
			return err
		}
		*e = append(*e, next)
	}
	return nil
}

// decodeProjects skips the fields that have another form, such as a build that is only a path.
func decodeProjects(config []byte) (projects []project) {
	for decoder := yaml.NewDecoder(bytes.NewReader(config)); ; {
		var p project
		err := decoder.Decode(&p)
		if _, partly := errors.AsType[*yaml.TypeError](err); err != nil && !partly {
			return projects
		}
		projects = append(projects, p)
	}
}
