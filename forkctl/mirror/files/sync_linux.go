package files

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"bulkhead/forkctl/mirror/shell"
	"bulkhead/forkctl/seed"
)

const (
	// fetchScript prints one archive after another.
	fetchScript = `cd "$1" && LC_ALL=C xargs -0 tar -cf -`
	tarBlock    = 512
)

// Manifest records, by path, the files that a Sync has written.
type Manifest map[string]Copy

// Copy is a file that needs no fetching while its source has the stamp, and it has not been changed here.
type Copy struct {
	Source Stamp
	// Changed is its own time of the last change, in nanoseconds.
	Changed int64
}

// Sync makes dst hold exactly the tree, apart from the name spare at its top. before is the result of the last Sync of dst, if any.
// Files that vanish at the source meanwhile are left out. It calls fetched with the size of each file that it receives.
func (t *Tree) Sync(ctx context.Context, dst *os.Root, before Manifest, spare string, fetched func(size int64)) (Manifest, error) {
	if err := t.prune(dst, ".", spare); err != nil {
		return nil, err
	}
	after, wanted := Manifest{}, map[string]Entry{}
	var names strings.Builder
	for _, e := range t.Entries {
		var err error
		if e.IsFolder() {
			if err = dst.Mkdir(e.Path, 0o700); err == nil || errors.Is(err, fs.ErrExist) {
				err = setOwnerAndMode(dst, e)
			}
		} else if now, exists := copyOf(dst, e); exists && now == before[e.Path] {
			after[e.Path] = now
		} else {
			wanted[e.Path], err = e, dst.RemoveAll(e.Path)
			names.WriteString("./" + e.Path + "\x00")
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	if len(wanted) == 0 {
		return after, nil
	}
	output := shell.Stream(ctx, t.shell, shell.Command{Script: fetchScript, Args: []string{t.dir}, Stdin: strings.NewReader(names.String())})
	defer output.Close()
	return after, eachInArchives(output, func(header *tar.Header, content io.Reader) error {
		e, isWanted := wanted[path.Clean(header.Name)]
		if !isWanted { // It lies in what has become a folder since the listing.
			return nil
		}
		delete(wanted, e.Path)
		if written, err := write(dst, e, header, content); err != nil || !written {
			return err
		}
		fetched(header.Size)
		// Stamps are in seconds, so a file that had just been written can change again under the same one.
		if now, exists := copyOf(dst, e); exists && e.Changed < t.listed-1 {
			after[e.Path] = now
		}
		return nil
	})
}

// prune removes what the tree lacks, or has as another type.
func (t *Tree) prune(dst *os.Root, dir, spare string) error {
	folder, err := dst.Open(dir)
	if err != nil {
		return err
	}
	children, err := folder.ReadDir(0)
	folder.Close()
	for _, child := range children {
		name := path.Join(dir, child.Name())
		switch e, found := t.Find(name); {
		case err != nil || name == spare && !found:
		case !found || e.IsFolder() != child.IsDir():
			err = dst.RemoveAll(name)
		case e.IsFolder():
			err = t.prune(dst, name, spare)
		}
	}
	return err
}

func copyOf(dst *os.Root, e Entry) (_ Copy, exists bool) {
	info, err := dst.Lstat(e.Path)
	if err != nil {
		return Copy{}, false
	}
	return Copy{e.Stamp, info.Sys().(*syscall.Stat_t).Ctim.Nano()}, true
}

func eachInArchives(stream io.Reader, visit func(*tar.Header, io.Reader) error) error {
	blocks := bufio.NewReaderSize(stream, 256<<10)
	for {
		next, err := blocks.Peek(tarBlock)
		if errors.Is(err, io.EOF) && len(next) == 0 {
			return nil
		} else if err != nil {
			return withoutChurn(err)
		}
		if [tarBlock]byte(next) == [tarBlock]byte{} { // An archive is padded to a size of its own.
			_, _ = blocks.Discard(tarBlock) // It is in the buffer.
			continue
		}
		for archive := tar.NewReader(blocks); err == nil; {
			var header *tar.Header
			if header, err = archive.Next(); err == nil {
				err = visit(header, archive)
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
}

func write(dst *os.Root, e Entry, header *tar.Header, content io.Reader) (written bool, err error) {
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = dst.Symlink(header.Linkname, e.Path)
		return true, cmp.Or(err, dst.Lchown(e.Path, int(seed.OwnerInRepo(e.UID)), int(seed.OwnerInRepo(e.GID))))
	case tar.TypeLink:
		return true, dst.Link(path.Clean(header.Linkname), e.Path)
	case tar.TypeReg:
		file, err := dst.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return false, err
		}
		if _, err = io.Copy(file, content); err != nil {
			err = fmt.Errorf("copy %q: %w", e.Path, err)
		}
		return true, cmp.Or(err, file.Close(), setOwnerAndMode(dst, e), dst.Chtimes(e.Path, header.ModTime, header.ModTime))
	}
	return false, nil
}

func setOwnerAndMode(dst *os.Root, e Entry) error {
	mode := (&tar.Header{Mode: e.Mode & 0o7777}).FileInfo().Mode()
	return cmp.Or(dst.Lchown(e.Path, int(seed.OwnerInRepo(e.UID)), int(seed.OwnerInRepo(e.GID))), dst.Chmod(e.Path, mode))
}
