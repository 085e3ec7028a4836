// Package githistory reads the text in a git repository's objects, one loose
// object or pack at a time, without running git. The files may be hostile:
// memory and work are bounded, and what is left out is reported.
//
// go-git is not used because it holds each object whole, at whatever size the
// pack claims, and has no bound on delta chains.
package githistory

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zlib"

	"bulkhead/internal/lazy"
	"bulkhead/internal/text"
)

const (
	// maxWhole is the largest object that is held in memory. A larger one is read in pieces, and cannot be a delta or a delta's base.
	maxWhole = 4 << 20
	// overlap is what each piece repeats of the last, so that no credential is cut in two.
	overlap = 16 << 10
	// A file may expand to baseBudget bytes, plus expansion times its size.
	baseBudget = 256 << 20
	expansion  = 400
)

// Blob is the text of a file, a commit or a tag, or a piece of a large one.
type Blob struct {
	// ID is the object's name in hex. It is empty for a loose object, whose path says it, and for a piece.
	ID string
	// Name is a path that the file has had, as far as the same pack tells. It is often empty.
	Name string
	// Content is valid only during the visit.
	Content []byte
}

// Unread says what a scan left out. The zero value means nothing.
type Unread struct {
	Objects int
	// Reason is why the first of them was left out.
	Reason string
}

func (u Unread) String() string { return fmt.Sprintf("%d git objects: %s", u.Objects, u.Reason) }

var objectFile = lazy.Regexp(`\.git/(?:.+/)?objects/(?:[0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62})|pack/[^/]+\.pack)$`)

// IsObjectFile reports whether a path is that of a loose object or a pack, in a checkout, a submodule or a bare NAME.git.
func IsObjectFile(path string) bool {
	return strings.Contains(path, "objects/") && objectFile.MatchString(path)
}

var (
	errDamaged  = errors.New("the file is damaged")
	errBudget   = errors.New("the file expands too far")
	errTooLarge = fmt.Errorf("a delta or its base is over %d MiB", maxWhole>>20)
)

// Scan visits the text objects in a loose object or a pack. It fails only if ctx ends, visit fails or the file cannot be read.
func Scan(ctx context.Context, file *os.File, visit func(Blob) error) (Unread, error) {
	info, err := file.Stat()
	if err != nil {
		return Unread{}, err
	}
	return scan(ctx, file, info.Size(), visit)
}

func scan(ctx context.Context, file io.ReaderAt, size int64, visit func(Blob) error) (Unread, error) {
	r := &reader{ctx: ctx, file: file, size: size, visit: visit, budget: baseBudget + expansion*min(size, 1<<50), buffer: bufio.NewReader(nil)}
	r.seek(0)
	if magic, _ := r.buffer.Peek(4); string(magic) == "PACK" {
		r.pack()
	} else if err := r.loose(); err != nil {
		r.skip(1, err)
	}
	return r.unread, r.failure
}

// A reader inflates objects from one file.
type reader struct {
	ctx   context.Context
	file  io.ReaderAt
	size  int64
	visit func(Blob) error

	buffer *bufio.Reader
	// filled is the offset that buffer has been filled up to.
	filled   int64
	inflater io.ReadCloser
	budget   int64

	unread Unread
	// failure ends the scan. Any other error is the fault of the content, and only leaves objects unread.
	failure error
}

func (r *reader) skip(objects int, reason error) {
	if r.unread.Objects == 0 && objects > 0 {
		r.unread.Reason = reason.Error()
	}
	r.unread.Objects += objects
}

// spend accounts for bytes that are produced.
func (r *reader) spend(amount int64) error {
	if r.failure == nil {
		r.failure = r.ctx.Err()
	}
	if r.budget -= amount; r.budget < 0 {
		return errBudget
	}
	return r.failure
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (r *reader) seek(offset int64) {
	r.filled = offset
	r.buffer.Reset(readFunc(func(p []byte) (int, error) {
		n, err := r.file.ReadAt(p, r.filled)
		if r.filled += int64(n); err != nil && !errors.Is(err, io.EOF) {
			r.failure = err
		}
		return n, err
	}))
}

func (r *reader) offset() int64 { return r.filled - int64(r.buffer.Buffered()) }

// inflate returns the zlib stream that starts at the current offset. It reads no byte beyond the stream's end.
func (r *reader) inflate() (io.Reader, error) {
	var err error
	if r.inflater == nil {
		r.inflater, err = zlib.NewReader(r.buffer)
	} else {
		err = r.inflater.(zlib.Resetter).Reset(r.buffer, nil)
	}
	if err != nil {
		r.inflater = nil
		return nil, errDamaged
	}
	return readFunc(func(p []byte) (int, error) {
		n, err := r.inflater.Read(p)
		if spent := r.spend(int64(n)); spent != nil {
			return 0, spent
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return n, errDamaged
		}
		return n, err
	}), nil
}

func (r *reader) loose() error {
	stream, err := r.inflate()
	if err != nil {
		return err
	}
	object := bufio.NewReaderSize(stream, 64)
	header, err := object.ReadSlice(0)
	var kind string
	var size int64
	if _, bad := fmt.Sscanf(string(header), "%s %d\x00", &kind, &size); err != nil || bad != nil || size < 0 {
		return errDamaged
	}
	if kind == "tree" {
		return nil
	}
	return r.pieces(object, size)
}

// pieces visits an object of any size.
func (r *reader) pieces(object io.Reader, size int64) error {
	piece := make([]byte, min(size, maxWhole))
	for kept, left := 0, size; left > 0; kept = copy(piece, piece[len(piece)-min(overlap, len(piece)):]) {
		piece = piece[:kept+int(min(left, int64(len(piece)-kept)))]
		if err := readFull(object, piece[kept:]); err != nil {
			return err
		}
		if left == size && !isText(piece) {
			return nil
		}
		left -= int64(len(piece) - kept)
		if r.failure = r.visit(Blob{Content: piece}); r.failure != nil {
			return r.failure
		}
	}
	return nil
}

func readFull(stream io.Reader, into []byte) error {
	_, err := io.ReadFull(stream, into)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errDamaged
	}
	return err
}

// isText is git's own test, but for UTF-16.
func isText(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), 8000)], 0) < 0 || text.IsUTF16(content)
}
