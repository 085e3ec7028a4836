package forkctl

import (
	"os"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/catalog"
)

// isProvisional holds for a fork that a crash would remove.
func isProvisional(record catalog.Repo) bool {
	return record.Intent == catalog.Forking && record.Unprepared
}

// setBarriers says whether an fsync in a provisional fork waits for the disk's cache. dockerd and a
// recovering database make hundreds, and nothing is promised of the fork before its starting point.
func (r *Repo) setBarriers(on bool) error {
	if !isProvisional(r.Record()) {
		return nil
	}
	mount, err := unix.Fspick(unix.AT_FDCWD, r.inImage(""), unix.FSPICK_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer unix.Close(mount)
	option := map[bool]string{true: "barrier", false: "nobarrier"}[on]
	if err := unix.FsconfigSetFlag(mount, option); err != nil {
		return os.NewSyscallError("set "+option, err)
	}
	return os.NewSyscallError("remount with "+option, unix.FsconfigReconfigure(mount))
}
