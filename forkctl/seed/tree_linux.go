package seed

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const otherOwner = 7111 // The sandbox's user.

// An openFolder was made by this stream and may still get entries. Its own
// mode and time are set when it is left, since each entry would change the time.
type openFolder struct {
	entry
	file *os.File
}

// A tree creates each name with one exclusive call on its parent's descriptor,
// and a parent is always a folder that it made. So it follows no symlink and overwrites nothing.
type tree struct {
	frames  *frameReader
	root    *os.Root
	staging *os.File
	open    []openFolder
	note    func(cause string, e entry)
}

// tree reads one tree into root. Messages put label before its paths.
func (u *unpacker) tree(ctx context.Context, root *os.Root, label string) error {
	t := &tree{frames: u.frames, root: root, staging: u.staging, note: func(cause string, e entry) { u.notes.add(cause, path.Join(label, string(e.Path))) }}
	defer func() {
		for _, folder := range t.open {
			folder.file.Close()
		}
	}()
	for u.frames.kind == frameEntry {
		var e entry
		if err := errors.Join(ctx.Err(), u.frames.take(&e)); err != nil {
			return err
		}
		if len(e.Path) > maxPath || len(e.Target) > maxPath {
			return fmt.Errorf("import %.100q…: its path is longer than %d bytes", e.Path, maxPath)
		}
		if uid, gid := OwnerInRepo(e.UID), OwnerInRepo(e.GID); uid != e.UID || gid != e.GID {
			e.UID, e.GID = uid, gid
			t.note(fmt.Sprintf("a repo has ids up to %d, so larger owners and groups became %d", MaxOwner, otherOwner), e)
		}
		if u.dst.OnHost && root == u.dst.Repo {
			t.makeHarmless(&e)
		}
		if err := t.add(ctx, e); err != nil {
			return fmt.Errorf("import %q: %w", path.Join(label, string(e.Path)), err)
		}
	}
	if len(t.open) == 0 {
		return fmt.Errorf("%w: a tree has no root", ErrMalformed)
	}
	for len(t.open) > 0 {
		if err := t.leaveFolder(); err != nil {
			return err
		}
	}
	return nil
}

// makeHarmless removes from an entry whatever would give a repo's containers privileges on the host.
func (t *tree) makeHarmless(e *entry) {
	if e.Type != typeFolder {
		e.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	e.Xattrs = slices.DeleteFunc(e.Xattrs, func(x xattr) bool { return string(x.Name) == capabilities })
	if uid := int64(os.Geteuid()); uid != 0 {
		if e.UID != uid {
			t.note("only root can give files other owners, so they are yours", *e)
		}
		e.UID, e.GID = uid, -1
	}
}

// OwnerInRepo returns the user or group that an id becomes.
func OwnerInRepo(id int64) int64 {
	if id < 0 || id > MaxOwner {
		return otherOwner
	}
	return id
}

func (t *tree) add(ctx context.Context, e entry) error {
	unsafePath := string(e.Path)
	if len(t.open) == 0 {
		if unsafePath != "." || e.Type != typeFolder {
			return fmt.Errorf("%w: a tree must start with its root", ErrMalformed)
		}
		file, err := t.root.Open(".")
		if err == nil {
			t.open = []openFolder{{e, file}}
		}
		return err
	}
	// ValidPath wants UTF-8, which a file's name need not be.
	if unsafePath == "." || !fs.ValidPath(strings.ToValidUTF8(unsafePath, "_")) {
		return fmt.Errorf("%w: the path is not a clean one below the root", ErrMalformed)
	}
	for string(t.open[len(t.open)-1].Path) != path.Dir(unsafePath) {
		if len(t.open) == 1 {
			return fmt.Errorf("%w: the path does not follow its folder", ErrMalformed)
		}
		if err := t.leaveFolder(); err != nil {
			return err
		}
	}
	return t.create(ctx, int(t.open[len(t.open)-1].file.Fd()), path.Base(unsafePath), e)
}

func (t *tree) create(ctx context.Context, parent int, name string, e entry) (err error) {
	switch e.Type {
	case typeFolder:
		if err := unix.Mkdirat(parent, name, 0o700); err != nil {
			return err
		}
		file, err := openAt(parent, name, unix.O_DIRECTORY)
		if err == nil {
			t.open = append(t.open, openFolder{e, file})
		}
		return err
	case typeHardLink:
		return t.root.Link(string(e.Target), string(e.Path))
	case typeFile:
		return t.file(ctx, parent, name, e)
	case typeSymlink:
		err = unix.Symlinkat(string(e.Target), parent, name)
	case typePipe:
		err = unix.Mkfifoat(parent, name, 0o600)
	default:
		err = fmt.Errorf("%w: unknown type %.20q", ErrMalformed, e.Type)
	}
	if err != nil {
		return err
	}
	return setAttributes(parent, name, e)
}

func (t *tree) file(ctx context.Context, parent int, name string, e entry) (retErr error) {
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	if e.Staged != 0 {
		if t.staging == nil {
			return fmt.Errorf("%w: nothing was staged", ErrMalformed)
		}
		if err := unix.Renameat2(int(t.staging.Fd()), strconv.Itoa(e.Staged), parent, name, unix.RENAME_NOREPLACE); err != nil {
			return err
		}
		flags = unix.O_WRONLY
	}
	file, err := openAt(parent, name, flags)
	if err != nil {
		return err
	}
	defer func() { retErr = withoutPath(errors.Join(retErr, file.Close())) }()
	written, err := writeExtents(ctx, t.frames, file, e)
	if err == nil && (written != e.Size || e.Staged != 0) {
		err = file.Truncate(e.Size)
	}
	if err != nil {
		return err
	}
	return t.finish(int(file.Fd()), parent, name, e)
}

// writeExtents returns where the last one ends. Only those that patch a staged file may come in any order.
func writeExtents(ctx context.Context, frames *frameReader, file *os.File, e entry) (written int64, _ error) {
	for frames.kind == frameExtent {
		if len(frames.payload) <= offsetSize {
			return 0, fmt.Errorf("%w: an extent is empty", ErrMalformed)
		}
		offset, data := int64(binary.BigEndian.Uint64(frames.payload)), frames.payload[offsetSize:]
		if offset < 0 || offset < written && e.Staged == 0 || offset > e.Size || int64(len(data)) > e.Size-offset {
			return 0, fmt.Errorf("%w: an extent is out of order or past the file's end", ErrMalformed)
		}
		if _, err := file.WriteAt(data, offset); err != nil {
			return 0, err
		}
		written = offset + int64(len(data))
		if err := errors.Join(ctx.Err(), frames.advance()); err != nil {
			return 0, err
		}
	}
	return written, nil
}

func (t *tree) leaveFolder() error {
	folder := t.open[len(t.open)-1]
	t.open = t.open[:len(t.open)-1]
	defer folder.file.Close()
	fd := int(folder.file.Fd())
	if err := t.finish(fd, fd, ".", folder.entry); err != nil {
		return fmt.Errorf("import %q: %w", folder.Path, err)
	}
	return nil
}

func openAt(parent int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(parent, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
