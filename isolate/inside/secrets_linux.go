package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
func resolveEnv(container string, process *specs.Process) (bool, error) {
	if process == nil || !slices.ContainsFunc(process.Env, reference.In) {
		return false, nil
	}
	var values map[string]string
	if readJSON(filepath.Join(plan.SecretsDir, reference.EnvFile), &values) != nil { // The cause may quote a value.
		return false, errors.New("the repo's secrets have not been delivered: take it down and up again")
	}
	fromImage, err := imageEnv(container)
	if err != nil {
		return false, fmt.Errorf("find out which secrets the container was given: %w", err)
	}
	for i, entry := range process.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && !slices.Contains(fromImage, entry) {
			process.Env[i] = name + "=" + reference.Expand(value, func(key string) string { return values[key] })
		}
	}
	return true, nil
}

// imageEnv returns the variables that Docker has merged in from a container's
// image. Their references stay as they are, or an image could help itself to any secret.
func imageEnv(container string) ([]string, error) {
	var config struct{ Image string }
	if err := readJSON(filepath.Join(plan.DataRoot, "containers", container, "config.v2.json"), &config); err != nil {
		return nil, err
	}
	images := filepath.Join(plan.DataRoot, "image/overlay2/imagedb/content/sha256")
	var image struct{ Config struct{ Env []string } }
	err := readJSON(filepath.Join(images, strings.TrimPrefix(config.Image, "sha256:")), &image)
	if config.Image == "" || errors.Is(err, fs.ErrNotExist) { // It has none, or that was removed by force.
		_, err = os.Stat(images)
	}
	return image.Config.Env, err
}

// resolveExec returns the file that runc is to read an exec's or a healthcheck's
// process from. Values go into a copy in memory, never into containerd's file.
func resolveExec(container, path string) (string, error) {
	var process specs.Process
	if err := readJSON(path, &process); err != nil {
		return "", err
	}
	process.Env = plan.WithTrust(process.Env)
	if resolved, err := resolveEnv(container, &process); err != nil || !resolved && !plan.HasTrust() {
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
