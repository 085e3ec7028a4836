package seed

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
)

const leftOut = "device nodes and sockets were left out"

// Writer makes a stream. Call Folder once, Copy after it if at all, the other
// methods as needed, and then Close. Unpack refuses a stream that was not closed.
type Writer struct {
	// Size is how much data a survey found.
	Size int64
	// LostOwner is the first file whose owner or group a repo cannot have, or "".
	LostOwner string

	dst         *bufio.Writer
	chunk       []byte
	notes       notes
	substitutes []*substitute
	pass        pass
	staged      map[string]*stagedFile
}

// NewWriter starts a stream on w.
func NewWriter(w io.Writer) *Writer {
	dst := bufio.NewWriterSize(w, 64<<10)
	_, _ = dst.WriteString(magic) // A bufio.Writer repeats its first error.
	return &Writer{dst: dst, chunk: make([]byte, maxPayload), staged: map[string]*stagedFile{}}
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

// Origin adds what the repo is to keep about where it came from.
func (w *Writer) Origin(o Origin) error { return w.jsonFrame(frameOrigin, o) }

// entry does with one entry of a tree what the pass asks for. send sends a file's extents if it was not staged.
func (w *Writer) entry(ctx context.Context, tree string, e entry, c content, send func() error) error {
	key := tree + "\x00" + string(e.Path)
	switch staged := w.staged[key]; {
	case e.Type != typeFile:
		return w.finalFrame(frameEntry, e)
	case w.pass == passSurvey && c.state() == nil: // An archive tells of no holes.
		return w.eachChunk(ctx, c, e.Size, func(_ int64, payload []byte) error { w.Size += int64(len(payload) - offsetSize); return nil })
	case w.pass == passSurvey:
		for offset := int64(0); offset < e.Size; {
			start, end, err := c.nextData(offset)
			if err != nil {
				return err
			}
			w.Size, offset = w.Size+end-start, end
		}
		return nil
	case w.pass == passStage:
		return w.stage(ctx, key, e.Size, c)
	case staged != nil:
		delete(w.staged, key)
		return w.patch(ctx, e, staged, c)
	}
	if err := w.jsonFrame(frameEntry, e); err != nil {
		return err
	}
	return send()
}

func (w *Writer) checkOwner(e entry, shown string) {
	if w.LostOwner == "" && max(e.UID, e.GID) > MaxOwner {
		w.LostOwner = shown
	}
}

// unlessLive drops an error in reading files that may still be written, since the final pass reads them again.
func (w *Writer) unlessLive(ctx context.Context, err error) error {
	if w.pass == passFinal {
		return err
	}
	_, writeErr := w.dst.Write(nil)
	return cmp.Or(ctx.Err(), writeErr)
}

func (w *Writer) finalFrame(kind frameKind, v any) error {
	if w.pass != passFinal {
		return nil
	}
	return w.jsonFrame(kind, v)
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

var zeros [chunkSize]byte

// extents sends what r holds as the bytes from start to end of the last entry.
func (w *Writer) extents(r io.Reader, start, end int64) error {
	for ; start < end; start += chunkSize {
		payload := w.chunk[:offsetSize+min(end-start, chunkSize)]
		if _, err := io.ReadFull(r, payload[offsetSize:]); err != nil {
			return err
		}
		if err := w.extent(start, payload); err != nil {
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
