package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// freezeLimit bounds the wait for a process that is in an uninterruptible system call, or that v1 has frozen. Neither runs its own code again.
const freezeLimit = 500 * time.Millisecond

// SetFrozen suspends or resumes every process at or beneath g. It succeeds if g does not exist.
// It uses cgroup v2, also on a hybrid host, because a process that v1 has frozen cannot be killed.
func (g Group) SetFrozen(frozen bool) error {
	if _, err := os.Stat(g[0].Path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	i := slices.IndexFunc(g, func(d Dir) bool { return d.Controllers == "" })
	switch {
	case i < 0 && frozen:
		return errors.New("its processes go on, because suspending them needs cgroup v2; stop it with `bulkhead repo down`")
	case i < 0:
		return nil
	case !frozen:
		return g[i].write("cgroup.freeze", "0")
	}
	if err := g[i].write("cgroup.freeze", "1"); err != nil {
		return err
	}
	for due := time.Now().Add(freezeLimit); time.Now().Before(due); time.Sleep(2 * time.Millisecond) {
		if events, err := g[i].read("cgroup.events"); err != nil || strings.Contains(events, "frozen 1") {
			return err
		}
	}
	return nil
}
