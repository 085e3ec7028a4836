// Package seed is the stream that fills a new repo: a folder, and perhaps
// Docker volumes and images. The CLI writes it with the caller's rights, so the
// daemon opens no host path. The daemon reads it as root and trusts none of it.
//
// A stream is the line "bulkhead-seed 1" and then frames, each a kind byte, a
// big-endian uint32 length and a payload:
//
//	stream = { secret | secretfile { data } } { part } end
//	part   = tree | copy tree | volume tree | staged { extent } | sync
//	       | images { data } { tag } | network | placeholder | origin
//	tree   = { entry { extent } }
//
// One part is a bare tree, which is the folder. A staged file is content that a later
// entry may take over, with extents only for what has changed.
//
// A tree lists its root first and is depth-first. What a file's extents leave
// out is a hole. No entry is a device node, which a cell could open.
package seed

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

const (
	magic      = "bulkhead-seed 1\n"
	chunkSize  = 256 << 10
	offsetSize = 8
	maxPayload = offsetSize + chunkSize
	maxPath    = 4096
)

// MaxOwner is the largest user or group id that a repo has.
const MaxOwner = 65535

type frameKind byte

const (
	frameSecret      frameKind = 'S' // A secret, as JSON.
	frameSecretFile  frameKind = 'F' // A file secret, as JSON without its value.
	frameEntry       frameKind = 'E' // An entry, as JSON.
	frameExtent      frameKind = 'X' // An offset in the last entry, and the bytes there.
	frameVolume      frameKind = 'V' // A Volume, as JSON.
	frameImages      frameKind = 'I' // Empty.
	frameData        frameKind = 'D' // A piece of a file secret, or of the output of `docker save`.
	frameTag         frameKind = 'T' // A Tag, as JSON.
	frameCopy        frameKind = 'C' // An entry, as JSON, with only the path beneath CopiesDir for a tree.
	frameStaged      frameKind = 'A' // An entry, as JSON, with only Staged and Size.
	frameSync        frameKind = 'Y' // Empty.
	frameNetwork     frameKind = 'N' // A Network, as JSON.
	framePlaceholder frameKind = 'P' // A Placeholder, as JSON.
	frameOrigin      frameKind = 'O' // An Origin, as JSON.
	frameEnd         frameKind = 'Z' // Empty.
)

type entryType string

const (
	typeFolder   entryType = "folder"
	typeFile     entryType = "file"
	typeSymlink  entryType = "symlink"
	typeHardLink entryType = "hardlink"
	typePipe     entryType = "pipe"
)

// Paths are bytes, because JSON strings cannot hold a name that is not UTF-8.
type entry struct {
	Type     entryType
	Path     []byte // Relative to the tree's root, which is ".".
	Target   []byte `json:",omitempty"` // What a link points to; for a hard link, an earlier Path.
	Mode     uint32 // The twelve bits of chmod.
	UID, GID int64
	Seconds  int64 // With Nanos, the time of the last change.
	Nanos    int64
	Size     int64   `json:",omitempty"`
	Staged   int     `json:",omitempty"` // The number of the staged file that has its content so far.
	Xattrs   []xattr `json:",omitempty"` // Of a file or a folder.
}

var (
	// ErrCutShort means that the stream ended before its last frame.
	ErrCutShort = errors.New("the import was cut short")
	// ErrMalformed means that the stream is not one that Writer makes.
	ErrMalformed = errors.New("the import is malformed")
)

// frameReader holds one frame: the next that the caller has yet to act on.
type frameReader struct {
	src     *bufio.Reader
	kind    frameKind
	payload []byte
}

func newFrameReader(r io.Reader) (*frameReader, error) {
	frames := &frameReader{src: bufio.NewReader(r), payload: make([]byte, 0, maxPayload)}
	if err := frames.fill(len(magic)); err != nil {
		return nil, err
	}
	if string(frames.payload) != magic {
		return nil, fmt.Errorf("%w: it starts with %q, not %q; use the same version of bulkhead at both ends", ErrMalformed, frames.payload, magic)
	}
	return frames, frames.advance()
}

func (f *frameReader) advance() error {
	if err := f.fill(5); err != nil {
		return err
	}
	f.kind = frameKind(f.payload[0])
	size := binary.BigEndian.Uint32(f.payload[1:])
	if size > maxPayload {
		return fmt.Errorf("%w: a frame of %d bytes is over the limit of %d", ErrMalformed, size, maxPayload)
	}
	return f.fill(int(size))
}

func (f *frameReader) fill(size int) error {
	f.payload = f.payload[:size]
	if _, err := io.ReadFull(f.src, f.payload); err != nil {
		return fmt.Errorf("%w: %w", ErrCutShort, err)
	}
	return nil
}

// take decodes the current frame, and moves on.
func (f *frameReader) take(v any) error {
	if err := json.Unmarshal(f.payload, v); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return f.advance()
}

// notes gathers warnings by cause, so that a million files make one line.
type notes struct {
	causes []string
	first  map[string]string
	count  map[string]int
}

func (n *notes) add(cause, path string) {
	if n.count == nil {
		n.first, n.count = map[string]string{}, map[string]int{}
	}
	if n.count[cause]++; n.count[cause] == 1 {
		n.causes, n.first[cause] = append(n.causes, cause), path
	}
}

func (n *notes) lines() []string {
	var lines []string
	for _, cause := range n.causes {
		line := fmt.Sprintf("%s: %q", cause, n.first[cause])
		if others := n.count[cause] - 1; others > 0 {
			line += fmt.Sprintf(" and %d more", others)
		}
		lines = append(lines, line)
	}
	return lines
}

// withoutPath drops the name that a system call saw, for a caller that knows a better one.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
