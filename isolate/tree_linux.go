package isolate

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = inert | unix.MOUNT_ATTR_RDONLY
)

// tree builds a root filesystem in the current thread's working directory.
// Its methods take paths as they will be seen inside, and do nothing after the
// first error, which err keeps.
type tree struct {
	ids idRange
	err error
}

// newTree moves the calling thread, which must be disposable, into a mount
// namespace of its own and onto an empty tmpfs at stage.
func newTree(stage string, ids idRange) *tree {
	t := &tree{ids: ids}
	t.do("make a mount namespace", "", func(string) error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		unix.Umask(0)
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	})
	t.do("mount", "/", func(string) error {
		if err := unix.Mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, t.tmpfsOptions("mode=755,size=256m")); err != nil {
			return err
		}
		return unix.Chdir(stage)
	})
	return t
}

func (t *tree) do(action, path string, work func(local string) error) {
	if t.err != nil {
		return
	}
	if err := work("." + path); err != nil {
		t.err = fmt.Errorf("%s %s: %w", action, path, err)
	}
}

// create makes path and its parents, unless it exists, and gives it to the
// repo's root.
func (t *tree) create(path string, makeIt func(local string) error) {
	if _, err := os.Lstat("." + path); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	t.dir(filepath.Dir(path))
	t.do("create", path, func(local string) error {
		if err := makeIt(local); err != nil {
			return err
		}
		return os.Lchown(local, t.ids.host(0), t.ids.host(0))
	})
}

func (t *tree) dir(path string) {
	t.create(path, func(local string) error { return os.Mkdir(local, 0o755) })
}

func (t *tree) file(path, content string, mode fs.FileMode) {
	t.create(path, func(local string) error { return os.WriteFile(local, []byte(content), mode) })
}

func (t *tree) symlink(path, target string) {
	t.create(path, func(local string) error { return os.Symlink(target, local) })
}

// socket makes a listening socket that every user inside may connect to.
func (t *tree) socket(path string) (listener *net.UnixListener) {
	t.create(path, func(local string) (err error) {
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: local}); err == nil {
			listener.SetUnlinkOnClose(false) // Another thread would unlink another file.
		}
		return err
	})
	return listener
}

func (t *tree) mount(path, fstype string, flags uintptr, options string) {
	t.dir(path)
	t.do("mount", path, func(local string) error { return unix.Mount(fstype, local, fstype, flags|unix.MS_NOSUID, options) })
}

func (t *tree) tmpfs(path, options string) {
	t.mount(path, "tmpfs", unix.MS_NODEV, t.tmpfsOptions(options))
}

func (t *tree) tmpfsOptions(options string) string {
	return fmt.Sprintf("%s,uid=%d,gid=%[2]d", options, t.ids.host(0))
}

// bind shows the host's source, with the mounts beneath it, at path.
func (t *tree) bind(path, source string, attributes unix.MountAttr) {
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		t.dir(path)
	} else {
		t.file(path, "", 0o644)
	}
	t.do("bind "+source+" at", path, func(local string) error {
		clone, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return err
		}
		defer unix.Close(clone)
		if err := unix.MountSetattr(clone, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
			if attributes.Userns_fd != 0 && errors.Is(err, unix.EINVAL) {
				return errors.New("its filesystem does not support idmapped mounts")
			}
			return err
		}
		return unix.MoveMount(clone, "", unix.AT_FDCWD, local, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// bindExactly is bind for a source that others may write to: it follows no symlink.
func (t *tree) bindExactly(path, source string, attributes unix.MountAttr) {
	t.do("open "+source+" for", path, func(string) error {
		fd, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if errors.Is(err, unix.ELOOP) {
			return errors.New("it has become a symlink since it was granted")
		}
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		t.bind(path, fmt.Sprintf("/proc/thread-self/fd/%d", fd), attributes)
		return errors.Unwrap(t.err)
	})
}

func idmapped(namespace *os.File, attributes uint64) unix.MountAttr {
	return unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())}
}
