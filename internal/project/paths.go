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

	"bulkhead/internal/pathutil"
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
		if inside := s.isInside(build.Context); path.IsAbs(build.Dockerfile) {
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
	link, exit := s.follow(o.Written)
	inside := exit == ""
	if inside && !o.ReadOnly && (o.Use == UseBind || o.Use == UseVolumeDevice) {
		if name, err := filepath.Rel(s.project.Dir, s.hostPath(o.Written)); err == nil {
			s.project.Writable = append(s.project.Writable, filepath.ToSlash(name))
		}
	}
	provided := o.Use == UseBind && slices.ContainsFunc(providedPaths, func(dir string) bool { return within(path.Clean(o.Written), dir) })
	if inside || provided || o.Written == "" || o.Written == "/dev/null" {
		return
	}
	o.HostPath, o.Symlink, o.inRepo = s.hostPath(o.Written), link, exit
	resolved := realPath(o.HostPath)
	if link != "" {
		o.HostPath = resolved
	}
	for _, top := range []string{s.project.Dir, s.project.realDir} {
		if rel, err := filepath.Rel(filepath.Join(top, s.folder), resolved); err == nil && within(resolved, top) && s.isInside(rel) {
			o.Relative = strings.TrimSuffix("./"+filepath.ToSlash(rel), "/.")
		}
	}
	if o.Relative != "" && s.project.addAlias(o, path.Join(repoDir, s.folder, o.Relative)) {
		s.check(OutsidePath{Service: o.Service, Use: o.Use, Written: o.Relative, ReadOnly: o.ReadOnly})
		return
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

// isInside reports whether a path stays in the folder, in a repo.
func (s *stack) isInside(written string) bool {
	_, exit := s.follow(written)
	return exit == ""
}

// follow follows a path as a repo would. If it leads out, exit is where to, and link the symlink by which it does, if any.
func (s *stack) follow(written string) (link, exit string) {
	const maxLinks = 40
	if strings.HasPrefix(written, "~") || paths.IsWindowsAbs(written) {
		return "", path.Clean(written)
	}
	step := func(from, to string) string {
		if to = filepath.ToSlash(to); path.IsAbs(to) {
			return path.Clean(to)
		}
		return path.Join(repoDir, from, to)
	}
	whole := step(s.folder, written)
	for range maxLinks {
		if !within(whole, repoDir) {
			return link, whole
		}
		done, rest, target := ".", strings.TrimPrefix(whole[len(repoDir):], "/"), ""
		for rest != "" && target == "" {
			var name string
			name, rest, _ = strings.Cut(rest, "/")
			done = path.Join(done, name)
			target, _ = os.Readlink(filepath.Join(s.project.Dir, done)) // It fails for all but a symlink.
		}
		if target == "" {
			break
		}
		link, whole = done, path.Join(step(path.Dir(done), target), rest)
	}
	return "", ""
}

// realPath resolves the symlinks in as much of a path as exists.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(realPath(parent), filepath.Base(name))
	}
	return name
}

func within(name, dir string) bool {
	return pathutil.Within(filepath.ToSlash(name), filepath.ToSlash(dir))
}
