// Package project reads a compose folder, with the caller's rights, for import
// into a new repo. It says what in the folder would not work there, and packs
// the folder, with its images and volumes if asked, as a seed stream.
package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"bulkhead/forkctl/hooks"
	"bulkhead/forkctl/seed"
	"bulkhead/secretsfs/envfile"
)

// repoDir is where the folder appears in a repo.
const repoDir = "/repo"

// Project is a folder, and what its compose files ask for.
type Project struct {
	Dir string // Absolute.
	// Name is the compose project's name, or "" if the root has no compose file that loads.
	// In the repo compose must be given this name, or it will not find its volumes.
	Name         string
	OutsidePaths []OutsidePath
	Images       []Image
	Volumes      []string // Named volumes, as Docker knows them.
	// Writable are the paths in the folder that services bind for writing.
	Writable []string

	realDir  string   // Dir without symlinks.
	unloaded []string // Folders whose compose files only a hook can load.
	hooked   bool     // Some folder has a hook file.
	stacks   []loadedStack
	// sandboxVariables are those that the files name, and that only a sandbox sets.
	sandboxVariables map[string]bool
	aliases          seed.Aliases
	copies           []string // Paths from outside the folder that travel with it, without symlinks.
	lifting          *lifting
	stopped          *seed.Stopped
}

type loadedStack struct {
	// from is where compose is run, and dir where the relative paths of its files then start.
	from, dir string
	files     []string // On this machine.
	model     *types.Project
}

// ComposeFiles returns the files of each compose project that loads.
func (p *Project) ComposeFiles() (files [][]string) {
	for _, stack := range p.stacks {
		files = append(files, stack.files)
	}
	return files
}

// Image is an image that a service runs.
type Image struct {
	Service string
	// Names holds one name, unless the service is built and names no image:
	// then compose 1 and its successors each make up their own.
	Names []string
}

// Inspect loads the compose files of dir as compose would in a repo: with the
// folder's .env, and nothing of the caller's environment. A folder without any is fine.
func Inspect(ctx context.Context, dir string) (*Project, error) {
	p := &Project{sandboxVariables: map[string]bool{}}
	var err error
	if p.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	children, err := os.ReadDir(p.Dir)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the folder %q: %w", p.Dir, pathErr.Err)
	}
	if p.realDir, err = filepath.EvalSymlinks(p.Dir); err != nil {
		return nil, err
	}

	folders := []string{"."}
	for _, child := range children {
		if child.IsDir() {
			folders = append(folders, child.Name())
		}
	}
	for _, folder := range folders {
		dir := filepath.Join(p.Dir, folder)
		children := namesOfNote(dir)
		hasHook := slices.ContainsFunc(children, func(child fs.DirEntry) bool { return hooks.IsFileName(child.Name()) })
		if err := checkNames(dir, children, hasHook || folder == "."); err != nil {
			return nil, err
		}
		p.hooked = p.hooked || hasHook
	}
	if !p.hooked {
		folders = folders[:1]
	}
	for _, folder := range folders {
		s := &stack{project: p, folder: folder, hooked: p.hooked}
		model, err := s.load(ctx)
		if err == nil && model != nil {
			loaded := loadedStack{from: folder, dir: s.folder, model: model}
			for _, file := range s.files {
				loaded.files = append(loaded.files, s.hostPath(file))
			}
			p.stacks = append(p.stacks, loaded)
			if err = s.describe(model); folder == "." {
				p.Name = model.Name
			}
		}
		switch {
		case err != nil && p.hooked && !errors.Is(err, envfile.ErrUTF16):
			p.unloaded = append(p.unloaded, folder)
		case err != nil:
			return nil, err
		}
	}
	slices.Sort(p.Volumes)
	p.Volumes = slices.Compact(p.Volumes)
	return p, ctx.Err()
}

// describe adds what a loaded stack needs to the project.
func (s *stack) describe(model *types.Project) error {
	p := s.project
	for _, v := range model.Volumes {
		p.Volumes = append(p.Volumes, v.Name)
	}
	// A service whose profile is off keeps its image and data, but mounts nothing yet.
	services := model.AllServices()
	for _, name := range slices.Sorted(maps.Keys(services)) {
		if image := services[name].Image; image != "" {
			p.Images = append(p.Images, Image{name, []string{image}})
		} else if services[name].Build != nil {
			p.Images = append(p.Images, Image{name, []string{model.Name + "-" + name, model.Name + "_" + name}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(model.Services)) {
		s.checkPaths(model, model.Services[name])
		for _, file := range model.Services[name].EnvFiles {
			if inside := s.isInside(file.Path); inside && bool(file.Required) && !isFile(s.hostPath(file.Path)) {
				return fmt.Errorf("cannot load %s: the env_file %q of service %q does not exist", s.shownFiles(), file.Path, name)
			} else if inside {
				if err := checkEncoding(s.hostPath(file.Path)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func firstFile(dir string, names []string) string {
	for _, name := range names {
		if isFile(filepath.Join(dir, name)) {
			return name
		}
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
