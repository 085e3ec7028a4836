package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"bulkhead/internal/fault"
	"bulkhead/isolate"
)

// grantsDir, at the top of a snapshot, has the files of each of Manifest.SavedGrants under its index and its last name.
const grantsDir = "bulkhead-grants"

// ErrBadPlace means that a grant's files cannot be restored to the place that was named.
var ErrBadPlace = fault.New(fault.Usage, "cannot take a grant's files").Try("Name an empty folder, or a new name in a folder that exists")

// GrantPath returns where the files of a granted path are in the snapshot, if they are.
func (m Manifest) GrantPath(granted string) (inSnapshot string, saved bool) {
	i := slices.Index(m.SavedGrants, granted)
	return grantPath(i, granted), i >= 0
}

func grantPath(index int, granted string) string {
	return filepath.Join("/", grantsDir, strconv.Itoa(index), filepath.Base(granted))
}

// HasFiles is false for a grant that is a socket, a FIFO or a device.
func HasFiles(grant isolate.Grant) bool {
	info, err := os.Lstat(grant.Source)
	return !grant.IsDevice() && (err != nil || info.IsDir() || info.Mode().IsRegular())
}

// mountGrants shows the grants to restic within dir. Containers write to them meanwhile, so the mounts follow no symlink.
func mountGrants(dir string, grants []isolate.Grant) error {
	for i, grant := range grants {
		if err := mountInert(grant.Source, filepath.Join(dir, grantPath(i, grant.Path))); err != nil {
			return fmt.Errorf("read the granted path %s: %w; to back up without it, add --exclude-grant", grant.Path, err)
		}
	}
	return nil
}

func mountInert(source, at string) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	clone, err := unix.OpenTree(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(clone)
	// Private, or unmounting the clone would unmount what is beneath the original.
	attributes := unix.MountAttr{
		Attr_set:    unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSYMFOLLOW,
		Propagation: unix.MS_PRIVATE,
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.MountSetattr(clone, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes), unix.Fstat(fd, &stat)); err != nil {
		return err
	}
	if err := MakeEmpty(at, stat.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return err
	}
	return unix.MoveMount(clone, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// MakeEmpty makes an empty folder or file, and the folders above it.
func MakeEmpty(path string, isFolder bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if isFolder {
		return os.Mkdir(path, 0o755)
	}
	return os.WriteFile(path, nil, 0o644)
}

// UnmountGrants undoes what Save mounted in dir, also after a crash.
func UnmountGrants(dir string) error {
	names, _ := fs.Glob(os.DirFS(dir), grantsDir+"/*/*") // The pattern is well formed.
	for _, name := range names {
		err := unix.Unmount(filepath.Join(dir, name), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return os.NewSyscallError("unmount a granted path", err)
		}
	}
	return nil
}

// CheckPlace refuses a place where a restore would replace anything.
func CheckPlace(place string) error {
	if !filepath.IsAbs(place) {
		return fmt.Errorf("%q %w: it is not an absolute path", place, ErrBadPlace)
	}
	entries, err := os.ReadDir(place)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(place))
	}
	if entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == lostAndFound }); len(entries) > 0 {
		err = fmt.Errorf("it holds %q", entries[0].Name())
	}
	if err != nil {
		return fmt.Errorf("%s %w: %v", place, ErrBadPlace, err) //nolint:errorlint // The cause must not read as a missing repo.
	}
	return nil
}

// StagedGrant is a grant's files, in a folder that only root can enter, on the filesystem of their place.
type StagedGrant struct{ stage, files, place string }

// StageGrant restores the files of a granted path, which the snapshot has, for a place that CheckPlace accepts.
func (s Store) StageGrant(ctx context.Context, snapshot Snapshot, manifest Manifest, granted, place string) (_ *StagedGrant, retErr error) {
	within := place // It may be a mount point.
	if _, err := os.Lstat(place); err != nil {
		within = filepath.Dir(place)
	}
	stage, err := os.MkdirTemp(within, ".bulkhead-restore-")
	if err != nil {
		return nil, err
	}
	inSnapshot, _ := manifest.GrantPath(granted)
	staged := &StagedGrant{stage, filepath.Join(stage, inSnapshot), place}
	defer func() {
		if retErr != nil {
			retErr = errors.Join(retErr, staged.Discard())
		}
	}()
	args, err := s.restoreArgs(ctx, snapshot, stage, "--include", filepath.Dir(inSnapshot))
	if err == nil {
		err = s.run(ctx, invocation{args: args})
	}
	if err == nil {
		err = walk(ctx, staged.files, ".", func(name string, entry fs.DirEntry) error {
			return dropPrivileges(filepath.Join(staged.files, name), entry)
		})
	}
	if info, statErr := os.Lstat(staged.files); err == nil && statErr == nil && !info.IsDir() && within == place {
		err = fmt.Errorf("%s %w: it is a folder, and %s was a file", place, ErrBadPlace, granted)
	}
	return staged, err
}

// dropPrivileges removes the attributes that would give privileges on the host.
func dropPrivileges(path string, entry fs.DirEntry) error {
	if entry.Type()&fs.ModeDevice != 0 {
		return os.Remove(path)
	}
	info, err := entry.Info()
	if err != nil || !entry.Type().IsRegular() {
		return err
	}
	if err := unix.Lremovexattr(path, "security.capability"); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return os.Chmod(path, info.Mode().Perm())
	}
	return nil
}

// Publish moves the files into their place, and replaces nothing there.
func (g *StagedGrant) Publish() error {
	move := func(from, to string) error {
		if _, err := os.Lstat(to); err == nil { // Not every filesystem has RENAME_NOREPLACE.
			return fmt.Errorf("%s %w: it exists", to, ErrBadPlace)
		}
		return os.Rename(from, to)
	}
	if filepath.Dir(g.stage) != g.place {
		return move(g.files, g.place)
	}
	var top unix.Stat_t
	entries, err := os.ReadDir(g.files)
	err = errors.Join(err, unix.Lstat(g.files, &top))
	for _, entry := range entries {
		if err == nil && entry.Name() != lostAndFound {
			err = move(filepath.Join(g.files, entry.Name()), filepath.Join(g.place, entry.Name()))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Chown(g.place, int(top.Uid), int(top.Gid)), unix.Chmod(g.place, top.Mode&^unix.S_IFMT))
}

// Discard removes what has not been published.
func (g *StagedGrant) Discard() error { return os.RemoveAll(g.stage) }
