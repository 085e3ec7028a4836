package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
	"bulkhead/secretsfs/reference"
)

// resolveEnv swaps the references in a process's environment for this cell's
// values, and reports whether there were any. Its arguments, which every user
// of the host can read, keep theirs.
func resolveEnv(process *specs.Process) (bool, error) {
	if process == nil || !slices.ContainsFunc(process.Env, reference.In) {
		return false, nil
	}
	var values map[string]string
	if readJSON(filepath.Join(plan.SecretsDir, reference.EnvFile), &values) != nil { // The cause may quote a value.
		return false, errors.New("the repo's secrets have not been delivered: take it down and up again")
	}
	for i, entry := range process.Env {
		if name, value, ok := strings.Cut(entry, "="); ok {
			process.Env[i] = name + "=" + reference.Expand(value, func(key string) string { return values[key] })
		}
	}
	return true, nil
}

// resolveExec returns the file that runc is to read an exec's or a healthcheck's
// process from. Values go into a copy in memory, never into containerd's file.
func resolveExec(path string) (string, error) {
	var process specs.Process
	if err := readJSON(path, &process); err != nil {
		return "", err
	}
	process.Env = plan.WithTrust(process.Env)
	if resolved, err := resolveEnv(&process); err != nil || !resolved && !plan.HasTrust() {
		return path, err
	}
	content, err := json.Marshal(process)
	if err != nil {
		return "", err
	}
	fd, err := unix.MemfdCreate("process", 0) // runc inherits it, and does not pass it on.
	if err == nil {
		_, err = unix.Write(fd, content)
	}
	return fmt.Sprintf("/proc/self/fd/%d", fd), err
}

// resolveFile swaps a file secret's empty name for its content. dockerd mounts
// only the former, so `docker cp` and volumes cannot reach a value.
func resolveFile(mount *specs.Mount) {
	if key, ok := reference.FileKey(mount.Source); ok {
		mount.Source = filepath.Join(plan.SecretsDir, reference.ContentDir, key)
		mount.Options = append(mount.Options, "ro", "nosuid", "nodev", "noexec")
	}
}

func requireTmpfs(path string) error {
	var filesystem unix.Statfs_t
	if err := unix.Statfs(path, &filesystem); err != nil {
		return err
	}
	if filesystem.Type != unix.TMPFS_MAGIC {
		return fmt.Errorf("%s is on disk, so no secret is written to it", path)
	}
	return nil
}
