package agent

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Run runs a command in the sandbox.
type Run func(argv []string, stdin io.Reader, stdout io.Writer) error

// StockProgram is the name under which the sandbox must have StockScript on its PATH.
const StockProgram = "bulkhead-stock"

// StockScript is the sandbox's side of Stock.
//
//go:embed bulkhead-stock.sh
var StockScript string

// Stock copies into the sandbox's home the mounts that it does not have yet,
// so that what the agent made of them in an earlier run stays.
func (k *Kit) Stock(run Run) error {
	if len(k.mounts)+len(k.generated) == 0 && k.profile.Instructions == "" {
		return nil
	}
	places := append(slices.Sorted(maps.Keys(k.mounts)), slices.Sorted(maps.Keys(k.generated))...)
	var listed bytes.Buffer
	if err := run(slices.Concat([]string{StockProgram, "missing"}, places), nil, &listed); err != nil {
		return err
	}
	// The sandbox's answer can only shorten the list.
	missing := strings.Split(listed.String(), "\x00")
	places = slices.DeleteFunc(places, func(place string) bool { return !slices.Contains(missing, place) })

	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := k.pack(writer, places)
		writer.CloseWithError(err)
		packed <- err
	}()
	err := run(slices.Concat([]string{StockProgram, "unpack", k.profile.Instructions}, places), reader, nil)
	reader.Close()
	if packErr := <-packed; !errors.Is(packErr, io.ErrClosedPipe) {
		return cmp.Or(packErr, err)
	}
	return err
}

func (k *Kit) pack(w io.Writer, places []string) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	archive := tar.NewWriter(buffered)
	for _, place := range places {
		if content, isGenerated := k.generated[place]; isGenerated {
			err := archive.WriteHeader(&tar.Header{Name: path.Join("home", place), Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()})
			if _, writeErr := archive.Write(content); err != nil || writeErr != nil {
				return cmp.Or(err, writeErr)
			}
		} else if err := addTree(archive, k.mounts[place], path.Join("home", place)); err != nil {
			return fmt.Errorf("cannot copy %s: %w", k.mounts[place], err)
		}
	}
	return cmp.Or(archive.WriteHeader(&tar.Header{Name: "whole", Mode: 0o600}), archive.Close(), buffered.Flush())
}

// addTree follows a symlink at source, but none beneath it.
func addTree(archive *tar.Writer, source, name string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		return addEntry(archive, os.DirFS(filepath.Dir(source)), filepath.Base(source), name, info)
	}
	root, err := os.OpenRoot(source)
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
		return addEntry(archive, root.FS(), inner, path.Join(name, inner), info)
	})
}

func addEntry(archive *tar.Writer, from fs.FS, source, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm() | 0o200), ModTime: info.ModTime()}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = fs.ReadLink(from, source); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := from.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size)
	return err
}
