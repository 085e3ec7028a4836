package agent

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"bulkhead/internal/api"
)

// npmPackage is the outermost package that a path is in. A global one holds its dependencies.
var npmPackage = regexp.MustCompile(`^.*?/node_modules/(@[^/]+/)?[^/]+`)

// bringProgram mounts the command's program and its interpreter, unless the
// sandbox has them. A relative path, or a name that the caller's PATH lacks, is the sandbox's to find.
func (k *Kit) bringProgram() error {
	name := k.Argv[0]
	if runtime.GOOS != "linux" || strings.Contains(name, "/") && !path.IsAbs(name) || isTaken(name) {
		return nil
	}
	program, err := k.bring(name, k.profile.WholeFolder)
	if err != nil || program == "" {
		return err
	}
	if _, linked := k.Links[onPath(name)]; linked {
		k.Argv[0] = onPath(name)
	}
	words := interpreterOf(program)
	if len(words) > 0 && path.Base(words[0]) == "env" {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	} else if len(words) > 0 {
		return k.mount(words[0])
	}
	if len(words) > 0 {
		_, err = k.bring(words[0], false)
	}
	return err
}

func onPath(program string) string { return path.Join(api.AgentPrograms, path.Base(program)) }

// bring puts a program on the sandbox's PATH, and returns its real path, or "" if there is none.
func (k *Kit) bring(name string, wholeFolder bool) (string, error) {
	found, err := exec.LookPath(name)
	if err != nil {
		return "", nil //nolint:nilerr // The sandbox may have it.
	}
	program, err := filepath.EvalSymlinks(found)
	if err != nil || isShared(found) && isShared(program) {
		return program, err
	}
	k.Links[onPath(name)] = program
	switch npm := npmPackage.FindString(program); {
	case npm != "":
		return program, k.mount(npm)
	case wholeFolder:
		return program, k.mount(filepath.Dir(program))
	default:
		return program, k.mount(program)
	}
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
