package project

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/paths"
	"github.com/compose-spec/compose-go/v2/types"
)

// providedPaths can be bound in every repo.
var providedPaths = []string{"/etc/localtime", "/etc/timezone", "/usr/share/zoneinfo", "/var/run/docker.sock", "/run/docker.sock"}

func (s *stack) checkPaths(model *types.Project, service types.ServiceConfig) {
	check := func(use Use, written string, readOnly bool) {
		s.check(OutsidePath{Service: service.Name, Use: use, Written: written, ReadOnly: readOnly})
	}
	for _, mount := range service.Volumes {
		options := model.Volumes[mount.Source].DriverOpts
		if mount.Type == types.VolumeTypeBind {
			check(UseBind, mount.Source, mount.ReadOnly)
		} else if device := options["device"]; strings.Contains(options["o"], "bind") || path.IsAbs(device) && !strings.HasPrefix(device, "//") {
			check(UseVolumeDevice, device, mount.ReadOnly)
		}
	}
	for _, file := range service.EnvFiles {
		if bool(file.Required) || isFile(s.hostPath(file.Path)) {
			check(UseEnvFile, file.Path, true)
		}
	}
	for _, file := range service.LabelFiles {
		check(UseLabelFile, file, true)
	}
	for _, config := range service.Configs {
		check(UseConfig, model.Configs[config.Source].File, true)
	}
	secrets := service.Secrets
	if build := service.Build; build != nil {
		secrets = slices.Concat(secrets, build.Secrets)
		for _, context := range append([]string{build.Context}, slices.Sorted(maps.Values(build.AdditionalContexts))...) {
			if !remoteContext.MatchString(context) {
				check(UseBuildContext, context, true)
			}
		}
		if _, inside := s.locate(build.Context); path.IsAbs(build.Dockerfile) {
			check(UseDockerfile, build.Dockerfile, true)
		} else if inside && !remoteContext.MatchString(build.Context) {
			check(UseDockerfile, path.Join(build.Context, build.Dockerfile), true)
		}
	}
	for _, secret := range secrets {
		check(UseSecret, model.Secrets[secret.Source].File, true)
	}
}

var remoteContext = regexp.MustCompile(`://|^(git@|github\.com/|service:|target:)`)

// check records o if the repo would not have it.
func (s *stack) check(o OutsidePath) {
	link, inside := s.locate(o.Written)
	if inside && !o.ReadOnly && (o.Use == UseBind || o.Use == UseVolumeDevice) {
		if name, err := filepath.Rel(s.project.Dir, s.hostPath(o.Written)); err == nil {
			s.project.Writable = append(s.project.Writable, filepath.ToSlash(name))
		}
	}
	provided := o.Use == UseBind && slices.ContainsFunc(providedPaths, func(dir string) bool { return within(path.Clean(o.Written), dir) })
	if inside || provided || o.Written == "" || o.Written == "/dev/null" {
		return
	}
	o.HostPath, o.Symlink = s.hostPath(o.Written), link
	resolved, err := filepath.EvalSymlinks(o.HostPath)
	if err != nil {
		resolved = o.HostPath
	} else if link != "" {
		o.HostPath = resolved
	}
	for _, top := range []string{s.project.Dir, s.project.realDir} {
		if rel, err := filepath.Rel(filepath.Join(top, s.folder), resolved); err == nil && within(resolved, top) {
			o.Relative = strings.TrimSuffix("./"+filepath.ToSlash(rel), "/.")
		}
	}
	if !slices.Contains(s.project.OutsidePaths, o) {
		s.project.OutsidePaths = append(s.project.OutsidePaths, o)
	}
}

// hostPath is where a path of the compose file leads on this machine, or will once the folder is /repo.
func (s *stack) hostPath(written string) string {
	switch written = paths.ExpandUser(written); {
	case within(written, repoDir):
		return filepath.Join(s.project.Dir, strings.TrimPrefix(written, repoDir))
	case path.IsAbs(written):
		return path.Clean(written)
	case filepath.IsAbs(written):
		return written
	}
	return filepath.Join(s.dir(), written)
}

// locate follows a path as a repo would. If it leads out by a symlink, link is that symlink.
func (s *stack) locate(written string) (link string, inside bool) {
	const maxLinks = 40
	if strings.HasPrefix(written, "~") || paths.IsWindowsAbs(written) {
		return "", false
	}
	// step returns a path from the top of the folder, which starts with ".." if it is outside.
	step := func(from, to string) string {
		if to = filepath.ToSlash(to); !path.IsAbs(to) {
			return path.Join(from, to)
		}
		if to = path.Clean(to); within(to, repoDir) {
			return path.Join(".", strings.TrimPrefix(to, repoDir))
		}
		return ".."
	}
	done, rest := ".", step(s.folder, written)
	for links := 0; rest != "" && links < maxLinks; {
		name, after, _ := strings.Cut(rest, "/")
		if name == ".." {
			return link, false
		}
		next := path.Join(done, name)
		target, err := os.Readlink(filepath.Join(s.project.Dir, next))
		if err != nil {
			done, rest = next, after
			continue
		}
		link, done, rest = next, ".", path.Join(step(done, target), after)
		links++
	}
	return "", true
}

func within(name, dir string) bool {
	name, dir = filepath.ToSlash(name), filepath.ToSlash(dir)
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}
