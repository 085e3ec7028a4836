package device

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"bulkhead/isolate/cgroup"
)

// ptsMajor is the major number of every pseudo-terminal.
const ptsMajor = 136

// AllowOnly lets g and all beneath it open no device but these and pseudo-terminals.
// The filter lasts as long as g, and needs a v2 hierarchy, which a hybrid host has too.
func AllowOnly(g cgroup.Group, nodes []Node) error {
	i := slices.IndexFunc(g, func(d cgroup.Dir) bool { return d.Controllers == "" })
	if i < 0 {
		return errors.New("the host has no cgroup v2")
	}
	dir, err := os.Open(g[i].Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	filter, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.CGroupDevice, Instructions: program(nodes)})
	if err != nil {
		return fmt.Errorf("load the device filter: %w", err)
	}
	defer filter.Close()
	return link.RawAttachProgram(link.RawAttachProgramOptions{
		Target: int(dir.Fd()), Program: filter, Attach: ebpf.AttachCGroupDevice, Flags: unix.BPF_F_ALLOW_MULTI,
	})
}

// program reads a struct bpf_cgroup_dev_ctx. It lets mknod pass, which a user namespace allows only for overlay's whiteouts.
func program(nodes []Node) asm.Instructions {
	const access, major, minor = asm.R2, asm.R3, asm.R4
	steps := asm.Instructions{
		asm.LoadMem(access, asm.R1, 0, asm.Word), asm.LoadMem(major, asm.R1, 4, asm.Word), asm.LoadMem(minor, asm.R1, 8, asm.Word),
		asm.JSet.Imm(access, unix.BPF_DEVCG_DEV_BLOCK, "deny"),
		asm.JEq.Imm(access, unix.BPF_DEVCG_ACC_MKNOD<<16|unix.BPF_DEVCG_DEV_CHAR, "allow"),
		asm.JEq.Imm(major, ptsMajor, "allow"),
		asm.LSh.Imm(major, 20), asm.Or.Reg(major, minor),
	}
	for _, node := range nodes {
		steps = append(steps, asm.JEq.Imm(major, int32(unix.Major(node.Number)<<20|unix.Minor(node.Number)), "allow")) //nolint:gosec // A major is below 512.
	}
	return append(steps,
		asm.Mov.Imm(asm.R0, 0).WithSymbol("deny"), asm.Return(),
		asm.Mov.Imm(asm.R0, 1).WithSymbol("allow"), asm.Return(),
	)
}
