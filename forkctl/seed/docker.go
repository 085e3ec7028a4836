package seed

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"
)

// Volume is a plain local Docker volume. It has no driver options, since those
// can mount a path that no policy has judged.
type Volume struct {
	Name   string
	Labels map[string]string
}

// Tag gives a loaded image another name.
type Tag struct{ Source, Target string }

// Network is a bridge network.
type Network struct {
	Name     string
	Labels   map[string]string
	Internal bool
	// Subnets are empty if Docker is to choose.
	Subnets []netip.Prefix
}

// Placeholder is a container that cannot be started. Compose recreates it and gives the new container its anonymous
// volumes, which compose could not find in any other way.
type Placeholder struct {
	Name, Image              string
	Project, Service, Number string
	// Volumes are by their paths in the container.
	Volumes map[string]string
}

// Network adds a network.
func (w *Writer) Network(n Network) error { return w.jsonFrame(frameNetwork, n) }

// Placeholder adds a container. Call it after its image and volumes.
func (w *Writer) Placeholder(p Placeholder) error { return w.jsonFrame(framePlaceholder, p) }

// EmptyVolume adds a volume as Docker would make it.
func (w *Writer) EmptyVolume(v Volume) error {
	if err := w.jsonFrame(frameVolume, v); err != nil {
		return err
	}
	return w.jsonFrame(frameEntry, entry{Type: typeFolder, Path: []byte("."), Mode: 0o755, Seconds: time.Now().Unix()})
}

// LocalVolume adds a volume from the folder in which Docker keeps it.
func (w *Writer) LocalVolume(ctx context.Context, v Volume, dir string) error {
	if err := w.finalFrame(frameVolume, v); err != nil {
		return err
	}
	return w.tree(ctx, source{dir: dir, label: v.Name, isVolume: true})
}

// Volume adds a volume from the tar archive that `docker cp` makes of its mount point. Such an archive stores holes as
// zeros, so runs of zeros become holes again. folder is where Docker keeps the volume, or nil.
func (w *Writer) Volume(ctx context.Context, v Volume, archive io.Reader, folder *os.Root) error {
	if err := w.finalFrame(frameVolume, v); err != nil {
		return err
	}
	files := tar.NewReader(archive)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = w.archived(ctx, v, header, files, folder)
		}
		if err != nil {
			return w.unlessLive(ctx, err) // Docker's archive can break on a file that changes.
		}
	}
}

func (w *Writer) archived(ctx context.Context, v Volume, header *tar.Header, file io.Reader, folder *os.Root) error {
	e := entryOf(header, belowTop(header.Name))
	shown := path.Join(v.Name, string(e.Path))
	if e.Type == "" {
		w.notes.add(leftOut, shown)
		return nil
	}
	if w.checkOwner(e, shown); w.pass == passFinal {
		xattrs, known := xattrsInVolume(folder, header, string(e.Path))
		if e.Xattrs = w.kept(xattrs, shown); !known {
			w.notes.add("Docker hands out no ACLs or extended attributes, so any were left out; to keep them, run this as root on its host", shown)
		}
	}
	if e.Type == typeHardLink {
		e.Target = []byte(belowTop(header.Linkname))
	}
	c := content{
		nextData: func(offset int64) (int64, int64, error) { return offset, e.Size, nil },
		readAt:   func(data []byte, _ int64) error { _, err := io.ReadFull(file, data); return err },
		state:    func() *fileState { return nil },
	}
	if err := w.entry(ctx, v.Name, e, c, func() error { return w.eachChunk(ctx, c, e.Size, w.extent) }); err != nil {
		return fmt.Errorf("copy %q: %w", e.Path, err)
	}
	return nil
}

func belowTop(name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return path.Clean(rest)
}

// Images adds the output of `docker save`, and further names for its images.
func (w *Writer) Images(saved io.Reader, tags []Tag) error {
	if err := w.frame(frameImages, nil); err != nil {
		return err
	}
	for {
		n, readErr := saved.Read(w.chunk)
		if err := w.frame(frameData, w.chunk[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			break
		}
		if readErr != nil {
			return readErr
		}
	}
	for _, tag := range tags {
		if err := w.jsonFrame(frameTag, tag); err != nil {
			return err
		}
	}
	return nil
}
