package hooks

import (
	_ "embed"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// Hook is a function that a hook file may define.
type Hook string

// The hooks.
const (
	Up   Hook = "up"
	Down Hook = "down"
	Fork Hook = "fork"
	// Inspect prints what a diff is to compare, such as a schema.
	Inspect Hook = "inspect"
	// Create has compose create the containers of a mirror, with the hook files' variables. No file can define it.
	Create Hook = "create"
)

var (
	//go:embed compose.bash
	aboutCompose string
	//go:embed run.bash
	runner string
)

func bash(script string, args ...string) []string {
	names := fmt.Sprintf("bulkhead_compose_files=(%s) bulkhead_read_by_compose=(%s); ", strings.Join(composeFileNames, " "), strings.Join(ReadByCompose, " "))
	return append([]string{"bash", "-c", names + aboutCompose + script, "bulkhead"}, args...)
}

// Command returns the command line that runs the hook from the files that Find returned.
func (h Hook) Command(files []string) []string {
	if len(files) == 0 || path.Dir(files[0]) != "." { // A compose file at the top needs no hook file.
		files = append([]string{"./"}, files...)
	}
	return bash(runner, append([]string{string(h)}, files...)...)
}

// ComposeConfig returns the command line that prints the first compose project that loads, searching from dir upwards.
// It writes to standard error only if compose must not be started. An older compose leaves out the env_file entries, so
// the project's files follow as further YAML documents.
func ComposeConfig(dir string) []string {
	return bash(`cd "./$1" 2>/dev/null
	print_config() {
		docker compose --profile '*' config --no-env-resolution | grep -a '' && return # Compose 1 prints nothing, and succeeds.
		docker compose config || return
		for name in "${bulkhead_read_by_compose[@]}"; do
			[[ $name == .env || ! -f $name ]] || { printf '\n---\n'; LC_ALL=C sed '1s/^\xef\xbb\xbf//' "$name"; }
		done
		true
	}
	until bulkhead_has_compose_file && bulkhead_check_compose_files && print_config 2>/dev/null </dev/null; do
		[[ $PWD == "$BULKHEAD_WORKING_DIR"/* ]] && cd .. 2>/dev/null || break
	done`, dir)
}

// Tools are scripts for the sandbox's PATH. Rediacc's hooks say `renet compose -- ARGS`.
var Tools = map[string]string{"renet": `#!/bin/sh
[ "$1" = compose ] || { echo "renet: only 'renet compose -- ARGS' works in Bulkhead" >&2; exit 2; }
shift
[ "$1" = -- ] && shift
exec docker compose "$@"
`}

// Facts are what hooks and shells are told about their repo.
type Facts struct {
	GUID, Name, Parent, WorkingDir, Project string
	IsFork                                  bool
	NetworkID                               int
}

// Env returns the facts as environment variables.
func (f Facts) Env() []string {
	var env []string
	for _, prefix := range EnvPrefixes {
		env = append(env,
			prefix+"REPOSITORY="+f.GUID,
			prefix+"NAME="+f.Name,
			prefix+"IS_FORK="+strconv.FormatBool(f.IsFork),
			prefix+"PARENT="+f.Parent,
			prefix+"NETWORK_ID="+strconv.Itoa(f.NetworkID),
			prefix+"WORKING_DIR="+f.WorkingDir,
		)
	}
	if f.Project != "" {
		// Compose would name the project after /repo.
		env = append(env, "COMPOSE_PROJECT_NAME="+f.Project)
	}
	return env
}
