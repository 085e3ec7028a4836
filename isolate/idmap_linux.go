package isolate

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"bulkhead/isolate/thread"
)

const (
	// firstHostID starts the span that neither /etc/subuid nor systemd hands out.
	firstHostID = 0x7000_0000
	idsPerRepo  = 1 << 16
	// MaxSlot is the highest slot that has host ids and addresses of its own.
	MaxSlot = 4000
)

// idRange is the host id of a repo's root; its other users and groups follow.
type idRange int

func rangeOf(slot int) idRange { return idRange(firstHostID + slot*idsPerRepo) }

func (r idRange) host(id int) int { return int(r) + id }

func (r idRange) mapping() []syscall.SysProcIDMap { return r.swapping(0, 0) }

// swapping maps the whole range, with ids a and b exchanged.
func (r idRange) swapping(a, b int) []syscall.SysProcIDMap {
	low, high := min(a, b), max(a, b)
	if low == high || high >= idsPerRepo {
		return []syscall.SysProcIDMap{{ContainerID: 0, HostID: r.host(0), Size: idsPerRepo}}
	}
	var mapping []syscall.SysProcIDMap
	for _, span := range [][3]int{
		{0, 0, low}, {low, high, 1}, {low + 1, low + 1, high - low - 1}, {high, low, 1}, {high + 1, high + 1, idsPerRepo - high - 1},
	} {
		if span[2] > 0 {
			mapping = append(mapping, syscall.SysProcIDMap{ContainerID: span[0], HostID: r.host(span[1]), Size: span[2]})
		}
	}
	return mapping
}

// openIDMap returns a user namespace that is used only for idmapped mounts. The kernel creates one only together with a
// process, so this starts a traced process, which stops before its first instruction.
func openIDMap(program string, uids, gids []syscall.SysProcIDMap) (namespace *os.File, err error) {
	err = thread.Disposable(func() error {
		holder, err := os.StartProcess(program, []string{"bulkhead-idmap"}, &os.ProcAttr{Sys: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER, UidMappings: uids, GidMappings: gids, Ptrace: true, Pdeathsig: unix.SIGKILL,
		}})
		if err != nil {
			return err
		}
		namespace, err = os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid))
		_ = holder.Kill()
		// The first report may be the stop rather than the end.
		for ended := false; !ended; {
			var status unix.WaitStatus
			_, waitErr := unix.Wait4(holder.Pid, &status, 0, nil)
			ended = !errors.Is(waitErr, unix.EINTR) && !status.Stopped()
		}
		_ = holder.Release()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	return namespace, nil
}

// ownNextNamespace makes the repo's root the owner of the user namespace that
// this thread, which must be disposable, clones next. The kernel charges a
// namespace's inotify instances, pending signals and further namespaces to its
// owner, and the host's root must not run out of them because of a cell.
func (r idRange) ownNextNamespace() error {
	const keepCapabilities = 1 << 2 // SECBIT_NO_SETUID_FIXUP
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, keepCapabilities, 0, 0, 0); err != nil {
		return fmt.Errorf("keep capabilities: %w", err)
	}
	// The bare call, since the library's would change every thread.
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(r.host(0)), unchanged); errno != 0 {
		return fmt.Errorf("take the repo's id: %w", errno)
	}
	return nil
}
