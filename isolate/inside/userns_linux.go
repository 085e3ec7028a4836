package inside

import (
	"errors"
	"fmt"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/plan"
)

const (
	// highestID is the last user and group that a cell has.
	highestID = 65535

	pingSysctl       = "net.ipv4.ping_group_range"
	domainnameSysctl = "kernel.domainname"
	domainnameHook   = "bulkhead-domainname"
)

// fitUserNamespace rewrites the parts of Docker's spec that only the host's root could apply, so that they work in a
// user namespace.
func fitUserNamespace(spec *specs.Spec) error {
	if spec.Linux == nil {
		return nil
	}
	if spec.Linux.Sysctl == nil {
		spec.Linux.Sysctl = map[string]string{}
	}
	allowPing(spec.Linux)
	// Only the host's root may write the sysctl, but the system call needs only the container's.
	if name, ok := spec.Linux.Sysctl[domainnameSysctl]; ok && hasOwn(spec.Linux, specs.UTSNamespace) {
		delete(spec.Linux.Sysctl, domainnameSysctl)
		if spec.Hooks == nil {
			spec.Hooks = &specs.Hooks{}
		}
		spec.Hooks.CreateContainer = append(spec.Hooks.CreateContainer, specs.Hook{Path: plan.Program, Args: []string{domainnameHook, name}})
	}
	return fitProcess(spec.Process)
}

// fitProcess is for a container's first process, and for each exec.
func fitProcess(process *specs.Process) error {
	if process == nil {
		return nil
	}
	return errors.Join(checkIDs(process), fitRlimits(process, unix.Getrlimit))
}

func hasOwn(linux *specs.Linux, kind specs.LinuxNamespaceType) bool {
	return slices.Contains(linux.Namespaces, specs.LinuxNamespace{Type: kind})
}

// allowPing lets every group ping, as Docker does outside a user namespace. The kernel refuses a range that ends past the cell's ids.
func allowPing(linux *specs.Linux) {
	first, last := 0, highestID
	if given, ok := linux.Sysctl[pingSysctl]; ok {
		if _, err := fmt.Sscan(given, &first, &last); err != nil || first > highestID {
			return
		}
	} else if !hasOwn(linux, specs.NetworkNamespace) {
		return
	}
	linux.Sysctl[pingSysctl] = fmt.Sprint(first, min(last, highestID))
}

func setDomainname(name string) error { return unix.Setdomainname([]byte(name)) }

// checkIDs comes before runc, whose own error is "invalid argument".
func checkIDs(process *specs.Process) error {
	user := process.User
	if id := slices.Max(append([]uint32{user.UID, user.GID}, user.AdditionalGids...)); id > highestID {
		return fmt.Errorf("a repo has the user and group ids 0 to %d, and the process asks for %d: "+
			"choose a lower one with --user and --group-add (compose: user, group_add)", highestID, id)
	}
	return nil
}
