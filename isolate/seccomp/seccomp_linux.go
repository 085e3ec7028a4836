// Package seccomp holds the system call filters of cells and sandboxes. It
// needs cgo, so only bulkhead-cell imports it.
package seccomp

import (
	"errors"
	"fmt"
	"math"
	"runtime"

	profiles "github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

var (
	unknownCall = libseccomp.ActErrno.SetReturnCode(int16(unix.ENOSYS))

	operators = map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
		specs.OpNotEqual:     libseccomp.CompareNotEqual,
		specs.OpLessThan:     libseccomp.CompareLess,
		specs.OpLessEqual:    libseccomp.CompareLessOrEqual,
		specs.OpEqualTo:      libseccomp.CompareEqual,
		specs.OpGreaterEqual: libseccomp.CompareGreaterEqual,
		specs.OpGreaterThan:  libseccomp.CompareGreater,
		specs.OpMaskedEqual:  libseccomp.CompareMaskedEqual,
	}

	compatArch = map[string]libseccomp.ScmpArch{"amd64": libseccomp.ArchX86, "arm64": libseccomp.ArchARM}
)

// ForSandbox returns a filter that sets no_new_privs and allows only what Docker
// allows a container without capabilities: no mounts, namespaces, keyrings, BPF
// or io_uring. Anything else fails as if the kernel lacked it, which programs
// know how to fall back from.
func ForSandbox() (load func() error, err error) {
	profile, err := profiles.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	if err != nil {
		return nil, err
	}
	filter, err := libseccomp.NewFilter(unknownCall)
	if err != nil {
		return nil, err
	}
	for _, rule := range profile.Syscalls {
		if rule.Action != specs.ActAllow {
			continue
		}
		if err := addRule(filter, libseccomp.ActAllow, rule); err != nil {
			return nil, err
		}
	}
	return filter.Load, nil
}

// ConfineCell closes the one way out that a network namespace leaves open:
// vsock, which reaches the hypervisor. io_uring goes with it, because it can
// open a socket without passing the filter.
func ConfineCell() error {
	filter, err := libseccomp.NewFilter(libseccomp.ActAllow)
	if err != nil {
		return err
	}
	defer filter.Release()
	if arch, ok := compatArch[runtime.GOARCH]; ok {
		err = filter.AddArch(arch)
	}
	vsock := specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: math.MaxUint32, ValueTwo: unix.AF_VSOCK}
	err = errors.Join(err,
		filter.SetNoNewPrivsBit(false), // Containers run setuid programs.
		addRule(filter, unknownCall, specs.LinuxSyscall{Names: []string{"socket"}, Args: []specs.LinuxSeccompArg{vsock}}),
		addRule(filter, unknownCall, specs.LinuxSyscall{Names: []string{"io_uring_setup"}}),
	)
	if err != nil {
		return err
	}
	return filter.Load()
}

func addRule(filter *libseccomp.ScmpFilter, action libseccomp.ScmpAction, rule specs.LinuxSyscall) error {
	var conditions []libseccomp.ScmpCondition
	for _, arg := range rule.Args {
		condition, err := libseccomp.MakeCondition(arg.Index, operators[arg.Op], arg.Value, arg.ValueTwo)
		if err != nil {
			return fmt.Errorf("rule for %v: %w", rule.Names, err)
		}
		conditions = append(conditions, condition)
	}
	for _, name := range rule.Names {
		call, err := libseccomp.GetSyscallFromName(name)
		if err != nil && action == libseccomp.ActAllow {
			continue // Newer than this libseccomp, and so not allowed.
		}
		if err == nil {
			err = filter.AddRuleConditional(call, action, conditions)
		}
		if err != nil {
			return fmt.Errorf("rule for %s: %w", name, err)
		}
	}
	return nil
}
