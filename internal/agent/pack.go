package agent

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// entry is a member of an archive. open is nil unless it is a file.
type entry struct {
	tar.Header
	open func() (io.ReadCloser, error)
}

// writeArchive writes the entries that walk visits.
func writeArchive(w io.Writer, walk func(visit func(entry) error) error) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	archive := tar.NewWriter(buffered)
	err := walk(func(e entry) error {
		if err := archive.WriteHeader(&e.Header); err != nil || e.open == nil {
			return err
		}
		file, err := e.open()
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.CopyN(archive, file, e.Size)
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(archive.WriteHeader(&tar.Header{Name: LastEntry, Mode: 0o600}), archive.Close(), buffered.Flush())
}

// LastEntry ends an archive, so that one which was cut short is known as such.
const LastEntry = "whole"

func symlink(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// walkTree visits source under a new name. It follows a symlink at source, but none beneath it.
func walkTree(source, name string, visit func(entry) error) (retErr error) {
	defer func() {
		if retErr != nil {
			retErr = fmt.Errorf("cannot copy %s: %w", source, retErr)
		}
	}()
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	if info, err := os.Stat(resolved); err == nil && !info.IsDir() {
		return visitFile(os.DirFS(filepath.Dir(resolved)), filepath.Base(resolved), name, info, visit)
	}
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 { // Sockets and the like mean nothing there.
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visitFile(root.FS(), inner, path.Join(name, inner), info, visit)
	})
}

func visitFile(from fs.FS, source, name string, info fs.FileInfo, visit func(entry) error) (err error) {
	e := entry{Header: tar.Header{Name: name, Mode: int64(info.Mode().Perm() | 0o200), ModTime: info.ModTime()}}
	switch {
	case info.IsDir():
		e.Typeflag = tar.TypeDir
	case info.Mode()&fs.ModeSymlink != 0:
		e.Typeflag = tar.TypeSymlink
		if e.Linkname, err = fs.ReadLink(from, source); err != nil {
			return err
		}
	default:
		e.Size, e.open = info.Size(), func() (io.ReadCloser, error) { return from.Open(source) }
	}
	return visit(e)
}

// ProgramsDir is the folder of an archive of Programs that stands for the host's root.
const ProgramsDir = "root"

func (p *Programs) walk(visit func(entry) error) error {
	for _, name := range p.outermost() {
		var err error
		if target := p.entries[name]; target != "" {
			err = visit(symlink(ProgramsDir+name, installed(target)))
		} else {
			err = walkTree(name, ProgramsDir+name, func(e entry) error {
				if strings.HasPrefix(e.Linkname, "/") {
					e.Linkname = installed(e.Linkname)
				}
				return visit(e)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Pack writes the files as a tar stream.
func (p *Programs) Pack(w io.Writer) error { return writeArchive(w, p.walk) }

// Fingerprint changes when one of the files does, and reads none. It is "" if there are none.
func (p *Programs) Fingerprint() (string, error) {
	if len(p.entries) == 0 {
		return "", nil
	}
	hash := sha256.New()
	err := p.walk(func(e entry) error {
		_, err := fmt.Fprintf(hash, "%q %q %o %d %d\n", e.Name, e.Linkname, e.Mode, e.Size, e.ModTime.UnixNano())
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}
