package seed

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Folder adds dir as the repo's working folder. It follows no symlink below dir.
func (w *Writer) Folder(ctx context.Context, dir string) error {
	return w.tree(ctx, source{dir: dir, isProject: true})
}

// Copy adds a file or folder from elsewhere on this machine, at the same path beneath CopiesDir.
func (w *Writer) Copy(ctx context.Context, name string) error {
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	s := source{dir: name}
	if !info.IsDir() {
		s.dir, s.only = filepath.Dir(name), filepath.Base(name)
	}
	s.label = filepath.ToSlash(s.dir)
	if err := w.finalFrame(frameCopy, entry{Path: []byte(s.label)}); err != nil {
		return err
	}
	return w.tree(ctx, s)
}

// source is a folder to send as a tree.
type source struct {
	dir string
	// label goes before its paths in messages, and tells it from other trees.
	label string
	// only, if set, is the one name to take from it.
	only                string
	isVolume, isProject bool
}

func (w *Writer) tree(ctx context.Context, s source) error {
	linked := map[fileID]string{}
	var top entry
	var relink func(linkedGitDir) error
	if s.isProject {
		relink = w.relink
	}
	return walker{only: s.only, relink: relink, failed: func(err error) error { return w.unlessLive(ctx, err) }, visit: func(n node) error {
		shown := path.Join(s.label, n.path)
		if n.info.Mode()&(fs.ModeDevice|fs.ModeSocket|fs.ModeIrregular) != 0 {
			w.notes.add(leftOut, shown)
			return nil
		}
		e, err := n.entry()
		if err != nil {
			return err
		}
		if n.path == "." {
			top = e
		}
		// Whoever owns a project's folder becomes the sandbox's user, which loses nothing.
		if s.label != "" || e.UID != top.UID || e.GID != top.GID {
			w.checkOwner(e, shown)
		}
		if e.Type == typeSymlink && !s.isVolume && !staysInside(n.path, string(e.Target)) {
			w.notes.add("symlinks that leave the folder were copied as links, without what they point to", shown)
		}
		if id, shared := sharedID(n.info); shared {
			if first, seen := linked[id]; seen {
				return w.finalFrame(frameEntry, entry{Type: typeHardLink, Path: e.Path, Target: []byte(first)})
			}
			linked[id] = n.path
		}
		if n.file != nil && w.pass == passFinal {
			xattrs, err := readXattrs(n.file)
			if err != nil {
				return err
			}
			e.Xattrs = w.kept(xattrs, shown)
		}
		if done, err := w.substituted(n, e); done {
			return err
		}
		err = w.entry(ctx, s.label, e, n.content(), func() error { return w.data(ctx, n) })
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("it shrank while it was being copied; stop the program that writes it")
		}
		if err != nil || e.Type != typeFile {
			return err
		}
		now, err := n.file.Stat()
		if err == nil && (now.Size() != n.info.Size() || !now.ModTime().Equal(n.info.ModTime())) {
			w.notes.add("files changed while they were being copied, so their copies may be torn", shown)
		}
		return err
	}}.walk(ctx, s.dir)
}

// CheckFolder returns the error that Folder would for a file that cannot be opened.
func CheckFolder(ctx context.Context, dir string) error {
	return walk(ctx, dir, func(node) error { return nil })
}

func staysInside(link, target string) bool {
	return !path.IsAbs(target) && filepath.IsLocal(path.Join(path.Dir(link), target))
}

func (w *Writer) data(ctx context.Context, n node) error {
	const stride = 64 << 20 // Between looks at ctx.
	for offset, size := int64(0), n.info.Size(); offset < size; {
		start, end, err := nextData(n.file, offset, size)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		offset = min(end, start+stride)
		if err := w.extents(io.NewSectionReader(n.file, start, offset-start), start, offset); err != nil {
			return err
		}
	}
	return nil
}

func (n node) content() content {
	return content{
		nextData: func(offset int64) (int64, int64, error) { return nextData(n.file, offset, n.info.Size()) },
		readAt:   func(data []byte, offset int64) error { _, err := n.file.ReadAt(data, offset); return err },
		state: func() *fileState {
			info, err := n.file.Stat()
			if err != nil {
				return nil
			}
			header, err := tar.FileInfoHeader(info, "") // It knows each system's name for the time of the last change.
			if err != nil || header.ChangeTime.IsZero() {
				return nil
			}
			return &fileState{info, header.ChangeTime}
		},
	}
}

// A node is one name in the folder being walked.
type node struct {
	parent *os.Root
	path   string // From the top of the walk, with slashes.
	info   fs.FileInfo
	file   *os.File // Open, for a regular file or a folder.
}

func (n node) entry() (entry, error) {
	var target string
	if n.info.Mode()&fs.ModeSymlink != 0 {
		var err error
		if target, err = n.parent.Readlink(path.Base(n.path)); err != nil {
			return entry{}, err
		}
	}
	header, err := tar.FileInfoHeader(n.info, filepath.ToSlash(target))
	if err != nil {
		return entry{}, err
	}
	return entryOf(header, n.path), nil
}

// walk visits dir depth-first. Each folder is read through an os.Root, so a
// container that swaps in a symlink meanwhile cannot make root copy a file from elsewhere.
func walk(ctx context.Context, dir string, visit func(node) error) error {
	return walker{visit: visit, failed: func(err error) error { return err }}.walk(ctx, dir)
}

type walker struct {
	visit func(node) error
	// failed gets the error at a name. If it returns nil, the walk goes on with the next.
	failed func(error) error
	only   string
	// relink, if set, has a .git file replaced by the repository that it names, and is told of that first.
	relink func(linkedGitDir) error
}

func (w walker) walk(ctx context.Context, dir string) error {
	top, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("cannot copy %q: %w", dir, withoutPath(err))
	}
	defer top.Close()

	var descend func(parent *os.Root, rel string) error
	descend = func(parent *os.Root, rel string) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(rel) > maxPath {
			return fmt.Errorf("cannot copy %.200q…: its path is longer than %d bytes", filepath.Join(dir, rel), maxPath)
		}
		if path.Base(rel) == ".git" && w.relink != nil {
			if linked, found := findLinkedGitDir(dir, filepath.Join(dir, rel)); found {
				if err := w.relink(linked); err != nil {
					return err
				}
				return linked.walk(rel, w.visit, descend)
			}
		}
		folder, names, err := visitOne(node{parent: parent, path: rel}, w.visit)
		if folder != nil {
			defer folder.Close()
		}
		if err != nil {
			return w.failed(fmt.Errorf("cannot copy %q: %w", filepath.Join(dir, rel), withoutPath(err)))
		}
		if rel == "." && w.only != "" {
			names = []string{w.only}
		}
		for _, name := range names {
			if err := descend(folder, path.Join(rel, name)); err != nil {
				return err
			}
		}
		return nil
	}
	return descend(top, ".")
}

// visitOne visits n. If that is a folder, it returns it opened, with its names.
func visitOne(n node, visit func(node) error) (folder *os.Root, names []string, err error) {
	name := path.Base(n.path)
	if n.info, err = n.parent.Lstat(name); err != nil {
		return nil, nil, err
	}
	if !n.info.IsDir() && !n.info.Mode().IsRegular() {
		return nil, nil, visit(n)
	}
	file, err := n.parent.OpenFile(name, os.O_RDONLY|neverBlock, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !os.SameFile(opened, n.info) {
		return nil, nil, errors.Join(err, errors.New("it was replaced while it was being copied; stop the program that writes it"))
	}
	if n.file = file; !n.info.IsDir() {
		return nil, nil, visit(n)
	}
	if names, err = file.Readdirnames(0); err != nil {
		return nil, nil, err
	}
	slices.Sort(names)
	if folder, err = n.parent.OpenRoot(name); err != nil {
		return nil, nil, err
	}
	return folder, names, visit(n)
}

type fileID struct{ device, inode uint64 }
