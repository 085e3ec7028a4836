package hooks

import (
	_ "embed"
	"fmt"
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
)

//go:embed run.bash
var runner string

// Command returns the command line that runs the hook.
func (h Hook) Command() []string {
	names := fmt.Sprintf("HOOK_FILES=%q COMPOSE_FILES=%q; ", strings.Join(FileNames, " "), strings.Join(ComposeFileNames, " "))
	return []string{"bash", "-c", names + runner, "bulkhead", string(h)}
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
