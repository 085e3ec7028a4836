package project

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"bulkhead/forkctl/hooks"
	"bulkhead/secretsfs/envfile"
)

// compose-go warns through the global logger; compose itself repeats those warnings in the repo.
func init() { logrus.SetLevel(logrus.ErrorLevel) }

// A stack is the compose files of one folder of a project.
type stack struct {
	project *Project
	folder  string // From the top of the project.
	hooked  bool   // A hook may set variables that are unknown here.
	files   []string
	// overrides take the place of variables in .env.
	overrides map[string]string
}

func (s *stack) dir() string { return filepath.Join(s.project.Dir, s.folder) }

// load returns nil if the folder has no compose file. Paths in the model stay
// as they were written, since "data" and its absolute form differ in a repo.
func (s *stack) load(ctx context.Context) (*types.Project, error) {
	// A shell sets PWD, and compose runs in one.
	env := types.Mapping{"PWD": path.Join(repoDir, s.folder), "HOME": "~"}.Merge(s.overrides)
	if err := s.readEnv(env); err != nil {
		return nil, err
	}
	if s.findFiles(env); len(s.files) == 0 {
		return nil, nil
	}
	if s.followFirstFile() {
		if err := s.readEnv(env); err != nil {
			return nil, err
		}
	}
	details := types.ConfigDetails{WorkingDir: s.dir(), Environment: env}
	for _, file := range s.files {
		s.check(OutsidePath{Use: UseComposeFile, Written: file})
		if pipes := (noPipes{s}); pipes.Accept(file) {
			_, err := pipes.Load(ctx, file)
			return nil, err
		}
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: s.hostPath(file)})
	}
	name := env[consts.ComposeProjectName]
	model, err := loader.LoadWithContext(ctx, details, func(o *loader.Options) {
		o.SetProjectName(cmp.Or(name, loader.NormalizeProjectName(filepath.Base(s.dir())), path.Base(repoDir)), name != "")
		o.Profiles = strings.Split(strings.ReplaceAll(env[consts.ComposeProfiles], " ", ""), ",")
		o.ResolvePaths, o.SkipResolveEnvironment, o.SkipResolveLabels = false, true, true
		o.Interpolate.Substitute = s.substitute
		o.ResourceLoaders = append(o.ResourceLoaders, noPipes{s})
		o.Listeners = append(o.Listeners, s.checkReferencedFiles)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot load %s: %s", s.shownFiles(), s.cause(err))
	}
	return model, nil
}

// readEnv adds to env what the folder's .env sets and env does not.
func (s *stack) readEnv(env types.Mapping) error {
	file := filepath.Join(s.dir(), envfile.Name)
	if !isFile(file) {
		return nil
	}
	s.check(OutsidePath{Use: UseEnvFile, Written: envfile.Name})
	values, err := dotenv.ReadFile(file, s.withHookVariables(env.Resolve))
	if err != nil {
		if discreet := checkEnvFile(file); discreet != nil { // compose-go quotes the line, which may be a password.
			return discreet
		}
		return fmt.Errorf("cannot load %q: %s", file, oneLine(err))
	}
	env.Merge(values)
	return nil
}

// followFirstFile moves the stack to the folder of its first file, from which compose takes
// the project's name and its relative paths. It reports whether that is another folder.
func (s *stack) followFirstFile() bool {
	dir := path.Dir(filepath.ToSlash(s.files[0]))
	if inside := s.isInside(dir); dir == "." || path.IsAbs(dir) || !inside {
		return false
	}
	for i, file := range s.files {
		if relative, err := filepath.Rel(dir, file); err == nil {
			s.files[i] = filepath.ToSlash(relative)
		}
	}
	s.folder = path.Join(s.folder, dir)
	return true
}

// findFiles differs from compose's own search in one way: a repo has no parent folders to try.
func (s *stack) findFiles(env types.Mapping) {
	if list := env[consts.ComposeFilePath]; list != "" {
		s.files = strings.Split(list, cmp.Or(env[consts.ComposePathSeparator], ":"))
	} else if main := firstFile(s.dir(), cli.DefaultFileNames); main != "" {
		s.files = []string{main}
		if override := firstFile(s.dir(), cli.DefaultOverrideFileNames); override != "" {
			s.files = append(s.files, override)
		}
	}
}

func (s *stack) substitute(text string, lookup template.Mapping) (string, error) {
	lookup = s.withHookVariables(lookup)
	return template.Substitute(text, func(name string) (string, bool) {
		value, set := lookup(name)
		// If a hook sets DATA, "${DATA}/db" is no reason to report "/db".
		if !set && s.hooked && (strings.HasPrefix(text, "${"+name+"}/") || strings.HasPrefix(text, "$"+name+"/")) {
			return repoDir, true
		}
		return value, set
	})
}

// withHookVariables adds stand-ins for the variables that every sandbox has.
func (s *stack) withHookVariables(lookup func(string) (string, bool)) func(string) (string, bool) {
	return func(name string) (string, bool) {
		if value, set := lookup(name); set {
			return value, true
		}
		if !slices.ContainsFunc(hooks.EnvPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return "", false
		}
		if s.project.sandboxVariables != nil {
			s.project.sandboxVariables[name] = true
		}
		if strings.HasSuffix(name, "_WORKING_DIR") {
			return repoDir, true
		}
		return "1", true // Passes as a name, a number and a port.
	}
}

func (s *stack) checkReferencedFiles(event string, details map[string]any) {
	if file, ok := details["file"].(string); ok && event == "extends" {
		s.check(OutsidePath{Use: UseComposeFile, Written: file})
	}
	if files, ok := details["path"].(types.StringList); ok && event == "include" {
		for _, file := range files {
			s.check(OutsidePath{Use: UseInclude, Written: file})
		}
	}
}

func (s *stack) shownFiles() string {
	var shown []string
	for _, file := range s.files {
		shown = append(shown, fmt.Sprintf("%q", s.hostPath(file)))
	}
	return strings.Join(shown, " with ")
}

// cause is compose-go's message without its jargon, or a second mention of the only file.
func (s *stack) cause(err error) string {
	message := strings.ReplaceAll(err.Error(), " false schema", " is not a field that compose knows")
	if len(s.files) == 1 {
		for _, verb := range []string{"failed to parse ", "validating "} {
			message = strings.TrimPrefix(message, verb+s.hostPath(s.files[0])+": ")
		}
	}
	return oneLine(message)
}

// oneLine also neutralizes control characters, because a message may quote the file.
func oneLine(message any) string {
	return strings.Join(strings.FieldsFunc(fmt.Sprint(message), func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}
