package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"bulkhead/forkctl/seed"
	"bulkhead/secretsfs/envfile"
	"bulkhead/secretsfs/lift"
)

// lifting is the project's credentials, and its files as the repo is to have them.
type lifting struct {
	lift.Plan
	// originals are the files as they were when they were read.
	originals map[string]fs.FileInfo
	dir       string // Without symlinks.
}

// Lift makes Pack send the credentials in the project's env files and secret files apart from them, and
// those files with references in their place. The folder itself stays as it is.
func (p *Project) Lift(ctx context.Context, evenIfMounted bool) (keys, warnings []string, err error) {
	request, l := p.liftRequest(ctx)
	request.EvenIfMounted = evenIfMounted
	if l.Plan, err = lift.NewPlan(request); err == nil {
		err = l.checkHardLinks()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot lift the credentials in %q: %w", p.Dir, err)
	}
	p.lifting = l
	return l.Keys(), slices.Concat(l.Kept, l.Warnings), nil
}

func (p *Project) liftRequest(ctx context.Context) (lift.Request, *lifting) {
	l := &lifting{originals: map[string]fs.FileInfo{}, dir: p.realDir}
	request := lift.Request{Folder: l, Unalias: p.aliases.Apply}
	for _, loaded := range p.stacks {
		request.Stacks = append(request.Stacks, lift.Stack{Dir: loaded.dir, Render: func(overrides map[string]string) ([]byte, error) {
			probe := &stack{project: &Project{Dir: p.Dir, realDir: p.realDir}, folder: loaded.from, hooked: p.hooked, overrides: overrides}
			model, _ := probe.load(ctx)
			if model == nil {
				return nil, nil
			}
			model.Services = model.AllServices()
			return model.MarshalYAML()
		}})
	}
	return request, l
}

// Resolve implements lift.Folder.
func (l *lifting) Resolve(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(filepath.Join(l.dir, name))
	if err == nil && !within(resolved, l.dir) {
		err = errors.New("it is outside the folder")
	}
	if err == nil {
		name, err = filepath.Rel(l.dir, resolved)
	}
	return filepath.ToSlash(name), err
}

// ReadUpTo implements lift.Folder.
func (l *lifting) ReadUpTo(name string, limit int64) ([]byte, error) {
	info, err := os.Stat(filepath.Join(l.dir, name))
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, errors.New("it is not a regular file"))
	}
	l.originals[name] = info
	return readStart(filepath.Join(l.dir, name), limit)
}

// checkHardLinks refuses to change a file that the project also uses by another name, which was planned apart.
func (l *lifting) checkHardLinks() error {
	for _, change := range l.Changes {
		for name, info := range l.originals {
			if name != change.Name && os.SameFile(info, l.originals[change.Name]) {
				return fmt.Errorf("%q and %q are hard links to one file; make one of them a copy or a symlink", change.Name, name)
			}
		}
	}
	return nil
}

// checkEnvFile returns what is wrong with a file, without quoting it.
func checkEnvFile(name string) error {
	content, err := readStart(name, envfile.MaxSize+1)
	if err == nil {
		_, err = envfile.Parse(content)
	}
	if err != nil {
		return fmt.Errorf("cannot load %q: %w", name, err)
	}
	return nil
}

func (l *lifting) send(stream *seed.Writer) error {
	if l == nil {
		return nil
	}
	for _, change := range l.Changes {
		stream.Substitute(l.originals[change.Name], change.New)
	}
	for key, secret := range l.Secrets {
		if err := stream.Secret(key, secret); err != nil {
			return err
		}
	}
	return nil
}
