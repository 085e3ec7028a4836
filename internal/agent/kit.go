package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/internal/api"
	"bulkhead/internal/pathutil"
)

// elsewhere is where, in the sandbox's home, copies from outside the caller's home are kept.
const elsewhere = ".bulkhead/mounts"

// Kit is what goes into the sandbox with one command.
type Kit struct {
	Argv, Env []string
	// Links make the caller's absolute paths lead to the copies.
	Links map[string]string
	Login api.AgentLogin
	// Egress are the hosts that the agent needs.
	Egress   []string
	Programs *Programs
	// Warnings say what stays behind.
	Warnings []string

	profile Profile
	home    string
	// mounts are the host's paths, by their place in the sandbox's home.
	mounts map[string]string
	// generated are the contents of the files of settings, likewise.
	generated map[string][]byte
	// homeLinks lead from such places to installed programs.
	homeLinks map[string]string
}

// NewKit finds what the profile and the caller name. The git identity is that of the folder project.
func NewKit(profile Profile, project string, argv, mounts, env []string) (*Kit, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	k := &Kit{
		Argv: slices.Clone(argv), Links: map[string]string{}, Programs: newPrograms(), profile: profile, home: filepath.Clean(home),
		mounts: map[string]string{}, generated: map[string][]byte{}, homeLinks: map[string]string{},
	}
	k.bringProgram()
	if !profile.isNone {
		k.bringGitIdentity(project)
	}
	if err := k.bringLogin(project); err != nil {
		return nil, err
	}
	for _, name := range env {
		value, set := os.LookupEnv(name)
		if !set {
			name, _, _ = strings.Cut(name, "=") // The rest may be a secret.
			return nil, fmt.Errorf("--env takes the name of a variable that is exported, as in: %s=… bulkhead agent --env %[1]s", name)
		}
		if !slices.ContainsFunc(k.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) { // A key stays a reference.
			k.Env = append(k.Env, name+"="+value)
		}
	}
	for _, file := range profile.Files {
		source := profile.onHost(home, file)
		if _, err := os.Stat(source); err == nil {
			k.mounts[file] = source
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for _, source := range mounts {
		if err := k.mount(source); err != nil {
			return nil, err
		}
	}
	k.link()
	return k, nil
}

// bringProgram leaves a relative path, and a name that the caller's PATH lacks, to the sandbox.
func (k *Kit) bringProgram() {
	name := k.Argv[0]
	if strings.Contains(name, "/") && !path.IsAbs(name) {
		return
	}
	found := k.Programs.addByName(name)
	if path.IsAbs(name) && k.Programs.has(found) {
		k.Argv[0] = api.InstalledPrograms + found
	}
	if program, err := filepath.EvalSymlinks(found); found != "" && err == nil && !isShared(program) {
		for _, beside := range k.profile.Beside {
			if name := filepath.Join(filepath.Dir(program), beside); !pathutil.Within(k.home, name) && name != "/" {
				k.Programs.add(name)
			}
		}
	}
}

func beneathAny(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return pathutil.Within(name, dir) })
}

// isShared reports whether a sandbox sees the host's own path, read-only.
func isShared(name string) bool { return beneathAny(name, "/usr", "/bin", "/sbin", "/lib", "/lib64") }

// isTaken reports whether the sandbox has something else at name.
func isTaken(name string) bool {
	return beneathAny(name, api.SandboxRepo, "/proc", "/sys", "/dev", "/.bulkhead", api.SandboxHome) ||
		slices.Contains([]string{"/", "/home", "/etc", "/run", "/tmp", "/var"}, name)
}

func (k *Kit) mount(source string) error {
	source, err := filepath.Abs(source)
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	inHome, notInHome := filepath.Rel(k.home, source)
	switch name := filepath.ToSlash(source); {
	case err != nil:
		return fmt.Errorf("cannot mount: %w", err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("cannot mount %s: only files and folders can be copied", source)
	case inHome == ".":
		return errors.New("cannot mount the whole home folder: name what the agent needs from it")
	case isShared(name):
	case notInHome == nil && filepath.IsLocal(inHome) && k.home != "/":
		k.mounts[filepath.ToSlash(inHome)] = source
	case isTaken(name):
		return fmt.Errorf("cannot mount %s: the sandbox has its own", source)
	default:
		k.mounts[path.Join(elsewhere, name)] = source
	}
	return nil
}

// link also drops the mounts that others contain.
func (k *Kit) link() {
	for _, outer := range slices.Collect(maps.Keys(k.mounts)) {
		maps.DeleteFunc(k.mounts, func(place, _ string) bool { return place != outer && pathutil.Within(place, outer) })
		maps.DeleteFunc(k.generated, func(place string, _ []byte) bool { return pathutil.Within(place, outer) })
	}
	home := filepath.ToSlash(k.home)
	for _, name := range k.Programs.namedAbsolutely() {
		k.linkProgram(name)
	}
	linkHome := len(k.mounts)+len(k.generated)+len(k.homeLinks) > 0 && path.IsAbs(home) && !isTaken(home) && !isShared(home)
	for place := range k.mounts {
		if name, outside := strings.CutPrefix(place, elsewhere); outside {
			k.Links[name] = path.Join(api.SandboxHome, place)
			linkHome = linkHome && !pathutil.Within(home, name)
		}
	}
	if linkHome {
		k.Links[home] = api.SandboxHome
	}
}

// linkProgram makes a program's own path lead to its copy, unless a mount is in the way.
func (k *Kit) linkProgram(name string) {
	place, inHome := strings.CutPrefix(name, k.home+"/")
	if !inHome {
		place = path.Join(elsewhere, name)
	}
	for mounted := range k.mounts {
		if pathutil.Within(place, mounted) || pathutil.Within(mounted, place) {
			return
		}
	}
	if inHome {
		k.homeLinks[place] = installed(name)
	} else {
		k.Links[name] = installed(name)
	}
}
