package seed

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
)

const leftOut = "device nodes and sockets were left out"

// Writer makes a stream. Call Folder once, Volume for each volume, Images at
// most once, and then Close. Unpack refuses a stream that was not closed.
type Writer struct {
	dst   *bufio.Writer
	chunk []byte
	notes notes

	substitutes []*substitute
}

// NewWriter starts a stream on w.
func NewWriter(w io.Writer) *Writer {
	dst := bufio.NewWriterSize(w, 64<<10)
	_, _ = dst.WriteString(magic) // A bufio.Writer repeats its first error.
	return &Writer{dst: dst, chunk: make([]byte, maxPayload)}
}

// Warnings says what the stream lacks of what it was given.
func (w *Writer) Warnings() []string { return w.notes.lines() }

// Close completes the stream.
func (w *Writer) Close() error {
	for _, s := range w.substitutes {
		if !s.used {
			return s.errStale()
		}
	}
	if err := w.frame(frameEnd, nil); err != nil {
		return err
	}
	return w.dst.Flush()
}

// Volume adds a volume, given what `docker cp` makes of its mount point: a tar
// archive of one folder. Such an archive spells holes out, so runs of zeros become holes.
// folder is where Docker keeps the volume, or nil.
func (w *Writer) Volume(v Volume, archive io.Reader, folder *os.Root) error {
	if err := w.jsonFrame(frameVolume, v); err != nil {
		return err
	}
	files := tar.NewReader(archive)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		e := entryOf(header, belowTop(header.Name))
		if e.Type == "" {
			w.notes.add(leftOut, path.Join(v.Name, string(e.Path)))
			continue
		}
		xattrs, known := xattrsInVolume(folder, header, string(e.Path))
		if e.Xattrs = w.kept(xattrs, path.Join(v.Name, string(e.Path))); !known {
			w.notes.add("Docker hands out no ACLs or extended attributes, so any were left out; to keep them, run this as root on its host", path.Join(v.Name, string(e.Path)))
		}
		if e.Type == typeHardLink {
			e.Target = []byte(belowTop(header.Linkname))
		}
		if err := w.jsonFrame(frameEntry, e); err != nil {
			return err
		}
		if err := w.extents(files, 0, e.Size, true); err != nil {
			return fmt.Errorf("copy %q: %w", e.Path, err)
		}
	}
}

func belowTop(name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return path.Clean(rest)
}

var entryTypes = map[byte]entryType{
	tar.TypeDir: typeFolder, tar.TypeReg: typeFile, tar.TypeSymlink: typeSymlink, tar.TypeLink: typeHardLink, tar.TypeFifo: typePipe,
}

// entryOf leaves Type empty for what a stream cannot hold.
func entryOf(h *tar.Header, name string) entry {
	return entry{
		Type: entryTypes[h.Typeflag], Path: []byte(name), Target: []byte(h.Linkname), Size: h.Size,
		Mode: uint32(h.Mode & 0o7777), UID: int64(h.Uid), GID: int64(h.Gid),
		Seconds: h.ModTime.Unix(), Nanos: int64(h.ModTime.Nanosecond()),
	}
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

var zeros [chunkSize]byte

// extents sends what r holds as the bytes from start to end of the last entry.
func (w *Writer) extents(r io.Reader, start, end int64, skipZeros bool) error {
	for ; start < end; start += chunkSize {
		payload := w.chunk[:offsetSize+min(end-start, chunkSize)]
		data := payload[offsetSize:]
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		if skipZeros && bytes.Equal(data, zeros[:len(data)]) {
			continue
		}
		binary.BigEndian.PutUint64(payload, uint64(start))
		if err := w.frame(frameExtent, payload); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) jsonFrame(kind frameKind, v any) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return w.frame(kind, payload)
}

func (w *Writer) frame(kind frameKind, payload []byte) error {
	_, _ = w.dst.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))))
	_, err := w.dst.Write(payload)
	return err
}
