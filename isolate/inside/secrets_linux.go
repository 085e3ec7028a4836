package inside

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"bulkhead/internal/reference"
	"bulkhead/isolate/dataroot"
	"bulkhead/isolate/plan"
)

// resolveProcess swaps the references in a process's environment and arguments for
// this cell's values, and reports whether it did.
func resolveProcess(container string, process *specs.Process) (bool, error) {
	if process == nil || !slices.ContainsFunc(slices.Concat(process.Env, process.Args), reference.In) {
		return false, nil
	}
	var values map[string]string
	if readJSON(filepath.Join(plan.SecretsDir, reference.EnvFile), &values) != nil { // The cause may quote a value.
		return false, errors.New("the repo's secrets have not been delivered: take it down and up again")
	}
	root, err := dataroot.Open(plan.DataRoot)
	if err != nil {
		return false, err
	}
	defer root.Close()
	// References that did not come with the request stay as they are, or an image or a Dockerfile could ask for any secret.
	origin, err := root.OriginOf(container)
	if err != nil {
		return false, fmt.Errorf("find out which secrets the container was given: %w", err)
	}
	if origin.BuildStep {
		return false, nil
	}
	expand := func(text string) string {
		return reference.Expand(text, func(key string) string { return values[key] })
	}
	for i, entry := range process.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && !slices.Contains(origin.Env, entry) {
			process.Env[i] = name + "=" + expand(value)
		}
	}
	for i, arg := range process.Args {
		if !slices.Contains(origin.Args, arg) {
			process.Args[i] = expand(arg)
		}
	}
	return true, nil
}

// resolveExec returns the file that runc is to read an exec's or a healthcheck's
// process from. Values go into a copy in memory, never into containerd's file.
func resolveExec(container, path string) (string, error) {
	var process specs.Process
	if err := readJSON(path, &process); err != nil {
		return "", err
	}
	if err := fitProcess(&process); err != nil {
		return "", err
	}
	process.Env = plan.WithTrust(process.Env)
	if _, err := resolveProcess(container, &process); err != nil {
		return "", err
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

// resolveFile mounts a file secret's content in place of its empty name, or of a lifted file's
// reference. dockerd mounts only those, so `docker cp` and volumes cannot reach a value.
func resolveFile(mount *specs.Mount, bundle string) (err error) {
	key, isSecret := reference.FileKey(mount.Source)
	source := filepath.Join(plan.SecretsDir, reference.ContentDir, key)
	if !isSecret {
		if source, err = liftedContent(mount.Source, bundle); source == "" {
			return err
		}
	}
	mount.Source, mount.Options = source, append(mount.Options, "ro", "nosuid", "nodev", "noexec")
	return err
}

// liftedContent returns the file to mount for one that was lifted whole, or "" for any other.
func liftedContent(source, bundle string) (string, error) {
	name, inRepo := strings.CutPrefix(source, plan.WorkingDir+"/")
	if !inRepo {
		return "", nil
	}
	key := reference.KeyOfPath(name)
	placeholder, isLifted := holdsOnly(source, reference.To(key))
	if !isLifted {
		return "", nil
	}
	if _, err := os.Stat(filepath.Join(plan.SecretsDir, reference.NameDir, key)); err != nil {
		return "", fmt.Errorf("%s refers to the file secret %s, which the repo does not have: store it with `bulkhead repo secret set --mode file`", source, key)
	}
	content := filepath.Join(plan.SecretsDir, reference.ContentDir, key)
	if placeholder.Mode&0o004 != 0 {
		return content, nil
	}
	// PostgreSQL, MongoDB and ssh refuse a key that everyone can read, so the container gets a copy with the file's own rights.
	value, err := os.ReadFile(content)
	if err := cmp.Or(err, requireTmpfs(bundle)); err != nil {
		return "", err
	}
	private := filepath.Join(bundle, "secret-"+key)
	return private, cmp.Or(os.WriteFile(private, value, 0o600),
		os.Chown(private, int(placeholder.Uid), int(placeholder.Gid)), unix.Chmod(private, placeholder.Mode&0o777))
}

func holdsOnly(path, text string) (info unix.Stat_t, _ bool) {
	if unix.Lstat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG || info.Size > int64(len(text+"\r\n")) {
		return info, false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return info, false
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, info.Size))
	return info, err == nil && strings.TrimRight(string(content), "\r\n") == text // An editor may have added a line end.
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
