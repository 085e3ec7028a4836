package agent

import (
	"bufio"
	"debug/elf"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"bulkhead/internal/api"
	"bulkhead/internal/lazy"
	"bulkhead/internal/pathutil"
	"bulkhead/internal/text"
)

var (
	npmPackage = lazy.Regexp(`^.*/node_modules/(@[^/]+/)?[^/.][^/]*`)
	// shim matches a version manager's launcher, which needs the manager and all its state.
	shim = lazy.Regexp(`/\.?(asdf|mise|nodenv|pyenv|volta)/(shims|bin)/[^/]+$`)
)

// packageMarkers are files beside a bin folder, which say that its programs need everything there.
var packageMarkers = []string{"codex-package.json", "pyvenv.cfg"}

// Programs are the files outside /usr that some programs need. A sandbox sees
// each at api.InstalledPrograms and then its path, so what finds its files relative to itself just works.
type Programs struct {
	// Path are the folders for the sandbox's PATH.
	Path []string
	// entries are the files and folders to copy, with "", and the symlinks to make, with the real paths that they lead to.
	entries map[string]string
	// absolute are the paths by which one of them names another.
	absolute []string
	visited  map[string]bool
}

func newPrograms() *Programs {
	return &Programs{entries: map[string]string{}, visited: map[string]bool{}}
}

// installed returns where a sandbox sees a path of the host that has been added.
func installed(name string) string {
	if isShared(name) {
		return name
	}
	return api.InstalledPrograms + name
}

// add returns the real path of name, or "" if there is none.
func (p *Programs) add(name string) string {
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return ""
	}
	if !isShared(target) {
		p.entries[target] = ""
	}
	if target != name && !isShared(target) || !isShared(name) && isShared(target) {
		p.entries[name] = target
	}
	return target
}

// addByName adds a program of the caller's PATH to the sandbox's, and returns its path, or "" if there is none.
func (p *Programs) addByName(name string) string {
	found, err := exec.LookPath(name)
	if runtime.GOOS != "linux" || err != nil || isTaken(found) {
		return "" // The sandbox may have it.
	}
	if match := shim().FindStringSubmatch(found); match != nil {
		if said, err := exec.Command(match[1], "which", filepath.Base(found)).Output(); err == nil {
			found = strings.TrimSpace(string(said))
		}
	}
	p.addProgram(found)
	if dir := api.InstalledPrograms + filepath.Dir(found); p.has(found) && !slices.Contains(p.Path, dir) {
		p.Path = append(p.Path, dir)
	}
	return found
}

func (p *Programs) has(name string) bool {
	_, has := p.entries[name]
	return has
}

// addAbsolute adds a program that another names by its path.
func (p *Programs) addAbsolute(name string) {
	if name = filepath.Clean(name); runtime.GOOS == "linux" && filepath.IsAbs(name) && !isTaken(name) {
		p.absolute = append(p.absolute, name)
		p.addProgram(name)
	}
}

func (p *Programs) addProgram(name string) {
	program := p.add(name)
	if program == "" || p.visited[name] {
		return
	}
	p.visited[name] = true
	for _, top := range []string{filepath.Dir(filepath.Dir(name)), filepath.Dir(filepath.Dir(program))} {
		if slices.ContainsFunc(packageMarkers, func(marker string) bool { return isFile(filepath.Join(top, marker)) }) {
			p.add(top)
		}
	}
	if !isShared(program) {
		p.addCompanions(program)
	}
	words := interpreterOf(program)
	switch {
	case len(words) == 0:
		p.addLibraries(program)
		return
	case filepath.Base(words[0]) == "env":
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
		if len(words) == 0 {
			return
		}
		p.addByName(words[0])
	default:
		p.addAbsolute(words[0])
	}
	if shell := filepath.Base(words[0]); (shell == "sh" || shell == "bash" || shell == "dash") && !isShared(program) {
		script, _ := os.ReadFile(program) // Copying it will say why not.
		p.addCalled(string(script), "basedir="+filepath.Dir(name))
	}
}

// addCompanions adds a program's npm package, or else the helper programs beside it and a Python's own library.
func (p *Programs) addCompanions(program string) {
	if dir := npmPackage().FindString(program); dir != "" && dir != program {
		p.addPackage(dir)
		return
	}
	dir, name := filepath.Split(program)
	siblings, _ := os.ReadDir(dir) // A folder that cannot be listed has no helpers to offer.
	for _, sibling := range siblings {
		if strings.HasPrefix(sibling.Name(), name+"-") && isExecutable(dir+sibling.Name()) {
			p.add(dir + sibling.Name())
		}
	}
	if library := filepath.Join(dir, "../lib", name); isFile(filepath.Join(library, "os.py")) {
		p.absolute = append(p.absolute, program, library) // A virtual environment names them.
		p.add(library)
	}
}

// addPackage adds an npm package, and its dependencies from wherever Node.js would load them.
func (p *Programs) addPackage(dir string) {
	if dir = p.add(dir); dir == "" || isShared(dir) || p.visited[dir] {
		return
	}
	p.visited[dir] = true
	var manifest struct{ Dependencies, OptionalDependencies, PeerDependencies map[string]string }
	content, _ := os.ReadFile(filepath.Join(dir, "package.json"))
	_ = json.Unmarshal(text.Decode(content), &manifest) // Without a manifest it has no dependencies.
	for _, list := range []map[string]string{manifest.Dependencies, manifest.OptionalDependencies, manifest.PeerDependencies} {
		for name := range list {
			for above := dir; above != "/" && filepath.IsLocal(name); above = filepath.Dir(above) {
				if found := filepath.Join(above, "node_modules", name); isFile(filepath.Join(found, "package.json")) {
					p.addPackage(found)
					break
				}
			}
		}
	}
}

// addLibraries adds the loader and the libraries that a binary from conda, Homebrew or Nix brings along.
func (p *Programs) addLibraries(binary string) {
	file, err := elf.Open(binary)
	if err != nil {
		return
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(segment.Open())
			p.addAbsolute(strings.TrimRight(string(loader), "\x00"))
		}
	}
	// A static binary has none of these.
	needed, _ := file.DynString(elf.DT_NEEDED)
	rpath, _ := file.DynString(elf.DT_RPATH)
	runpath, _ := file.DynString(elf.DT_RUNPATH)
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(binary), "${ORIGIN}", filepath.Dir(binary))
	for _, dir := range filepath.SplitList(strings.Join(append(rpath, runpath...), ":")) {
		for _, name := range needed {
			if filepath.IsAbs(dir) {
				p.addAbsolute(filepath.Join(dir, name))
			} else if strings.HasPrefix(dir, "$") {
				p.addProgram(filepath.Join(origin.Replace(dir), name))
			}
		}
	}
}

// outermost returns, sorted, the entries that no other contains.
func (p *Programs) outermost() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.entries)), func(name string) bool {
		for name != "/" {
			if name = filepath.Dir(name); p.has(name) {
				return true
			}
		}
		return false
	})
}

// namedAbsolutely returns the entries that must be at their own paths too.
func (p *Programs) namedAbsolutely() []string {
	return slices.DeleteFunc(p.outermost(), func(entry string) bool {
		return isShared(entry) || !slices.ContainsFunc(p.absolute, func(name string) bool { return pathutil.Within(name, entry) })
	})
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func isExecutable(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// interpreterOf returns the words of a script's #! line.
func interpreterOf(program string) []string {
	file, err := os.Open(program)
	if err != nil {
		return nil // Copying it will say why.
	}
	defer file.Close()
	first, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	if line, isScript := strings.CutPrefix(first, "#!"); isScript {
		return strings.Fields(line)
	}
	return nil
}
