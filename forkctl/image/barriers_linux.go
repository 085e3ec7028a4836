package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"bulkhead/forkctl/catalog"
)

// SettleBarriers mounts a fork that is still being made with nobarrier, and any other image with barriers. dockerd
// and a recovering database make hundreds of flushes, and a crash would remove that fork anyway.
// A mount outlives the daemon, and a rebuilt catalog keeps a half-made fork as a grand.
func (i *Image) SettleBarriers() error {
	record := i.record.Get()
	return i.SetBarriers(record.Intent != catalog.Forking || !record.Unprepared)
}

// SetBarriers says whether an fsync in the image, if it is mounted, waits for the disk's cache.
func (i *Image) SetBarriers(on bool) error {
	at, err := filepath.EvalSymlinks(i.Path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(at))
	if err != nil || len(mounts) == 0 {
		return err
	}
	if isOn := !slices.Contains(strings.Split(mounts[0].VFSOptions, ","), "nobarrier"); isOn == on {
		return nil
	}
	mount, err := unix.Fspick(unix.AT_FDCWD, at, unix.FSPICK_CLOEXEC)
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
