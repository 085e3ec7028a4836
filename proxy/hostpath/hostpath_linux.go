// Package hostpath decides whether a host path can safely be bound for a tenant.
//
// The daemon keeps a bind's source as text, and follows it anew at every start and copy. So a
// check holds only if no part of the path can later become a symbolic link that is followed:
// each folder on the way must be the operator's alone, or on a mount with nosymfollow.
package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	stNoSymFollow = 0x2000
	// A container's root could otherwise leave a setuid program or a device node for a user of the host.
	writableFlags = stNoSymFollow | unix.ST_NOSUID | unix.ST_NODEV
)

// CheckGrant says why binds at and beneath an existing path would not be safe, and how to make them so.
func CheckGrant(path string, readOnly bool) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := CheckPinned(path); err != nil {
		return err
	}
	below, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return err
	}
	points := []string{path}
	for _, mount := range below {
		points = append(points, mount.Mountpoint)
	}
	for _, point := range points {
		flags, err := mountFlags(point)
		switch {
		case err != nil:
			return err
		case readOnly && point != path && flags&unix.ST_RDONLY == 0:
			return fmt.Errorf("%s is a writable mount, and older daemons leave it so beneath a read-only bind", point)
		case !readOnly && flags&writableFlags != writableFlags:
			return fmt.Errorf("a tenant could put a symbolic link or a setuid program in %s, and reach the host through it; "+
				"add :ro, or run: %s", point, remount(point))
		case readOnly && info.IsDir() && flags&stNoSymFollow == 0 && !isOperatorsAlone(info):
			return swappable(path)
		}
	}
	return nil
}

// CheckPinned says why a clean, absolute path may come to lead elsewhere. The path need not exist.
func CheckPinned(path string) error {
	folder := "/"
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		entry := filepath.Join(folder, part)
		folderInfo, err := os.Stat(folder)
		if err != nil {
			return err
		}
		flags, err := mountFlags(folder)
		if err != nil {
			return err
		}
		noFollow := flags&stNoSymFollow != 0
		info, err := os.Lstat(entry)
		switch {
		case err == nil && info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s is a symbolic link; name the path that it leads to", entry)
		case noFollow && err != nil: // Whatever appears there later is on the same mount.
			return nil
		case noFollow, isOperatorsAlone(folderInfo):
		case err == nil && folderInfo.Mode()&fs.ModeSticky != 0 && isOperators(folderInfo) && isOperators(info):
		default:
			return swappable(folder)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		folder = entry
	}
	return nil
}

func swappable(folder string) error {
	return fmt.Errorf("others can write to %s, and could swap in a symbolic link that leads out; "+
		"let only root write there, or run: %s", folder, remount(folder))
}

func remount(path string) string {
	quoted := shellescape.Quote(path)
	return fmt.Sprintf("mount --bind %s %[1]s && mount -o remount,bind,nosymfollow,nosuid,nodev %[1]s", quoted)
}

func mountFlags(path string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return int64(stat.Flags), nil //nolint:unconvert // It is narrower on 32-bit systems.
}

// isOperators reports whether a uid is the operator's. That includes the proxy's own user, who can reach the daemon
// anyway.
func isOperators(info fs.FileInfo) bool {
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == 0 || owner == os.Geteuid()
}

func isOperatorsAlone(info fs.FileInfo) bool { return isOperators(info) && info.Mode()&0o022 == 0 }
