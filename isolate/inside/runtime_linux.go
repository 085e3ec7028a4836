package inside

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
	"bulkhead/isolate/plan"
)

// execRuntime becomes runc, after adjusting the container or exec that it is about to
// create. Every start comes through here, also one that no API call caused.
func execRuntime(args []string) error {
	var err error // The container's id is the last argument of both calls.
	if bundle := flagValue(args, "--bundle"); bundle != "" {
		err = adjustBundle(args[len(args)-1], filepath.Join(bundle, "config.json"))
	} else if process := flagValue(args, "--process"); process != "" {
		if err = forbidSetIDInExec(filepath.Dir(flagValue(args, "--log")), process); err == nil { // The log is in the bundle.
			args[slices.Index(args, "--process")+1], err = resolveExec(args[len(args)-1], process)
		}
	}
	if err != nil {
		logForContainerd(flagValue(args, "--log"), err)
		return err
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{"runc"}, args...), os.Environ())
}

func flagValue(args []string, flag string) string {
	if i := slices.Index(args, flag); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// logForContainerd puts err where containerd looks for the cause of a failure,
// and so in front of the user.
func logForContainerd(path string, err error) {
	log, openErr := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if openErr != nil {
		slog.Error("open runc's log", "error", openErr)
		return
	}
	defer log.Close()
	_ = json.NewEncoder(log).Encode(map[string]string{"level": "error", "msg": err.Error()})
}

func adjustBundle(container, path string) error {
	var settings plan.Runtime
	if err := readJSON(plan.RuntimeFile, &settings); err != nil {
		return err
	}
	var spec specs.Spec
	if err := readJSON(path, &spec); err != nil {
		return err
	}
	trustGateway(&spec)
	holdIfAsked(container, spec.Process)
	for i := range spec.Mounts {
		if err := resolveFile(&spec.Mounts[i], filepath.Dir(path)); err != nil {
			return err
		}
		if err := adjustBind(&spec.Mounts[i], settings); err != nil {
			return err
		}
	}
	if err := forbidSetID(&spec, settings.SetIDPaths); err != nil {
		return err
	}
	if err := fitUserNamespace(&spec); err != nil {
		return err
	}
	if err := keepOOMScore(spec.Process); err != nil {
		return err
	}
	resolved, err := resolveProcess(container, spec.Process)
	if resolved {
		err = requireTmpfs(path)
	}
	if err != nil {
		return err
	}
	adjusted, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(path, adjusted, 0o600)
}

// adjustBind repeats the flags of a bind's source in its options. runc then
// remounts the bind with exactly those, which has two effects: the kernel does
// not refuse it for dropping a locked flag, and the container loses
// nosymfollow, which is there to stop dockerd and runc from following links.
func adjustBind(mount *specs.Mount, settings plan.Runtime) error {
	if mount.Type != "bind" {
		return nil
	}
	for _, path := range settings.Withheld {
		hasOwnGrant := slices.ContainsFunc(settings.Granted, func(granted string) bool {
			return pathutil.Within(mount.Source, granted) && pathutil.Within(granted, path)
		})
		switch isWithheld := pathutil.Within(mount.Source, path) && !hasOwnGrant; {
		case isWithheld && settings.IsFork:
			return fmt.Errorf("the host path %s was granted to production, and forks do not get it: "+
				"bind a folder under %s instead", path, plan.WorkingDir)
		case isWithheld:
			return fmt.Errorf("the host path %s is no longer granted to this repo: root can grant it with `bulkhead repo grant`", path)
		}
	}
	var source unix.Statfs_t
	if err := unix.Statfs(mount.Source, &source); err != nil {
		return fmt.Errorf("bind %s: %w (a bind source may not be swapped for a symlink)", mount.Source, err)
	}
	const noSymFollow = 0x2000 // ST_NOSYMFOLLOW
	if source.Flags&noSymFollow != 0 {
		source.Flags |= unix.ST_NODEV | unix.ST_NOSUID
	}
	for flag, option := range map[int64]string{unix.ST_NODEV: "nodev", unix.ST_NOSUID: "nosuid", unix.ST_NOEXEC: "noexec"} {
		if source.Flags&flag != 0 {
			mount.Options = append(mount.Options, option)
		}
	}
	return nil
}

func readJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}
