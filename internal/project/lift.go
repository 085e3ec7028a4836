package project

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"bulkhead/forkctl/seed"
	"bulkhead/secretsfs/envfile"
)

// lifting is the .env file's credentials, and the file as the repo is to have it.
type lifting struct {
	envfile.Plan
	original os.FileInfo
}

// Lift makes Pack send the credentials in the folder's .env apart from it, and
// the file with references in their place. The folder itself stays as it is.
func (p *Project) Lift(ctx context.Context) (keys, warnings []string, err error) {
	name := filepath.Join(p.Dir, envfile.Name)
	if !isFile(name) {
		return nil, nil, nil
	}
	original, file, err := readEnvFile(name)
	if err != nil {
		return nil, nil, err
	}
	var model *types.Project
	plan, err := file.Plan(file.Credentials(), func(overrides map[string]string) ([]byte, error) {
		probe := &stack{project: &Project{Dir: p.Dir, realDir: p.realDir}, folder: ".", overrides: overrides}
		if model, _ = probe.load(ctx); model == nil { // Only a hook can load it.
			return nil, nil
		}
		model.Services = model.AllServices()
		return model.MarshalYAML()
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot lift the credentials in %q: %w", name, err)
	}
	warnings = plan.Reasons(envfile.Name)
	if len(plan.Values) > 0 {
		p.lifting = &lifting{plan, original}
		warnings = append(warnings, readersOfEnvFile(model)...)
	}
	return plan.Keys(), warnings, nil
}

func readEnvFile(name string) (os.FileInfo, *envfile.File, error) {
	info, err := os.Stat(name)
	var content []byte
	var file *envfile.File
	if err == nil {
		content, err = readStart(name, envfile.MaxSize+1)
	}
	if err == nil {
		file, err = envfile.Parse(content)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot load %q: %w", name, err)
	}
	return info, file, nil
}

// readersOfEnvFile warns of services that may read the file themselves, and so find the references.
func readersOfEnvFile(model *types.Project) (warnings []string) {
	if model == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(model.Services)) {
		if slices.ContainsFunc(model.Services[name].Volumes, func(mount types.ServiceVolumeConfig) bool {
			source := path.Clean(mount.Source)
			return mount.Type == types.VolumeTypeBind && slices.Contains([]string{".", envfile.Name, repoDir, path.Join(repoDir, envfile.Name)}, source)
		}) {
			warnings = append(warnings, fmt.Sprintf("service %q mounts .env, which now has references; if its program reads that file, give it the values with `env_file: .env`", name))
		}
	}
	return warnings
}

func (l *lifting) send(stream *seed.Writer) error {
	if l == nil {
		return nil
	}
	return stream.Secrets(l.Values, l.original, l.Content)
}
