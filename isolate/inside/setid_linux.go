package inside

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
	"bulkhead/isolate/plan"
)

// modeArgument is the index of the mode in each system call that can make a setuid or setgid file.
var modeArgument = map[string]uint{
	"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "creat": 1, "mknod": 1, "mknodat": 2, "open": 2, "openat": 3,
}

// forbidSetID keeps a container that can write to one of the host paths from making a program that gains
// privileges there. Root in the container owns files as the host's root, and nosuid holds only within the cell.
func forbidSetID(spec *specs.Spec, hostPaths []string) error {
	path := writtenPath(spec.Mounts, hostPaths)
	if path == "" {
		return nil
	}
	if spec.Linux == nil || spec.Linux.Seccomp == nil || spec.Linux.Seccomp.DefaultAction != specs.ActErrno {
		return fmt.Errorf("without Docker's seccomp profile, this container could leave a setuid program in the host's %s: "+
			"use that profile, bind the path read-only, or mount it nosuid on the host and restart the repo", path)
	}
	spec.Linux.Seccomp.Syscalls = withoutSetID(spec.Linux.Seccomp.Syscalls)
	dropSetFCap(spec.Process)
	return nil
}

// forbidSetIDInExec is for an exec, which inherits the container's filter but has capabilities of its own.
func forbidSetIDInExec(bundle, processFile string) error {
	var settings plan.Runtime
	if err := readJSON(plan.RuntimeFile, &settings); err != nil || len(settings.SetIDPaths) == 0 {
		return err
	}
	var spec specs.Spec
	if readJSON(filepath.Join(bundle, "config.json"), &spec) == nil && writtenPath(spec.Mounts, settings.SetIDPaths) == "" {
		return nil
	}
	var process specs.Process
	if err := readJSON(processFile, &process); err != nil {
		return err
	}
	dropSetFCap(&process)
	adjusted, err := json.Marshal(process)
	if err != nil {
		return err
	}
	return os.WriteFile(processFile, adjusted, 0o600)
}

func dropSetFCap(process *specs.Process) {
	if process == nil || process.Capabilities == nil {
		return
	}
	c := process.Capabilities
	for _, set := range []*[]string{&c.Bounding, &c.Effective, &c.Permitted, &c.Inheritable, &c.Ambient} {
		*set = slices.DeleteFunc(*set, func(name string) bool { return name == "CAP_SETFCAP" })
	}
}

// writtenPath returns one of the host paths that the mounts can write to, or "".
func writtenPath(mounts []specs.Mount, hostPaths []string) string {
	for _, mount := range mounts {
		if mount.Type != "bind" || slices.Contains(mount.Options, "ro") {
			continue
		}
		for _, path := range hostPaths {
			var source, granted unix.Stat_t // A volume that binds the path has another name, but the same device.
			if pathutil.Within(mount.Source, path) || pathutil.Within(path, mount.Source) ||
				unix.Stat(mount.Source, &source) == nil && unix.Stat(path, &granted) == nil && source.Dev == granted.Dev {
				return path
			}
		}
	}
	return ""
}

// withoutSetID narrows the rules of a profile that refuses what it does not list.
func withoutSetID(rules []specs.LinuxSyscall) (narrowed []specs.LinuxSyscall) {
	lacks := func(index uint, bits uint64) []specs.LinuxSeccompArg {
		return []specs.LinuxSeccompArg{{Index: index, Value: bits, ValueTwo: 0, Op: specs.OpMaskedEqual}}
	}
	for _, rule := range rules {
		var others []string
		for _, name := range rule.Names {
			mode, takesMode := modeArgument[name]
			switch {
			case rule.Action == specs.ActErrno, !takesMode && name != "openat2":
				others = append(others, name)
			case name == "openat2": // A filter cannot see its mode. Programs fall back to openat.
				narrowed = append(narrowed, specs.LinuxSyscall{Names: []string{name}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))})
			case len(rule.Args) == 0: // runc would take a second condition on one argument for an alternative.
				narrowed = append(narrowed, specs.LinuxSyscall{Names: []string{name}, Action: rule.Action, Args: lacks(mode, unix.S_ISUID|unix.S_ISGID)})
				if strings.HasPrefix(name, "open") { // Unless it creates a file, its mode may be anything.
					creates := uint64(unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY)
					narrowed = append(narrowed, specs.LinuxSyscall{Names: []string{name}, Action: rule.Action, Args: lacks(mode-1, creates)})
				}
			}
		}
		if rule.Names = others; len(others) > 0 {
			narrowed = append(narrowed, rule)
		}
	}
	return narrowed
}
