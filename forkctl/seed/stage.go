package seed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// settleTime is how long a file must have been unchanged for its timestamps to be trusted. A write
// through a memory mapping changes them only if the page has been written back since the last one.
var settleTime = 5 * time.Minute

// pass says what a Writer does with the trees that it is given.
type pass int

const (
	passFinal  pass = iota // It sends them.
	passStage              // It sends the files' contents alone.
	passSurvey             // It only takes note of sizes and owners.
)

// Stage runs add, which calls Folder, Copy and Volume, while their files may still be written. It sends the
// contents ahead, so that the same calls afterwards send only what has changed.
func (w *Writer) Stage(add func() error) error { return w.inPass(passStage, add) }

// Survey runs add likewise, but sends nothing. Size and LostOwner have the result.
func (w *Writer) Survey(add func() error) error { return w.inPass(passSurvey, add) }

func (w *Writer) inPass(p pass, add func() error) error {
	w.pass = p
	defer func() { w.pass, w.notes = passFinal, notes{} }()
	return add()
}

// Sync has the other end put all so far on disk, and then call Target.Synced.
func (w *Writer) Sync() error {
	if err := w.frame(frameSync, nil); err != nil {
		return err
	}
	return w.dst.Flush()
}

// stagedFile is what the other end has of a file.
type stagedFile struct {
	id int
	// chunks has the hash of each chunk that is not all zeros, by its offset.
	chunks map[int64][sha256.Size]byte
	// settled, if set, is a state of the file in which it has exactly that content.
	settled *fileState
}

type fileState struct {
	info    fs.FileInfo
	changed time.Time
}

func (s *fileState) equal(other *fileState) bool {
	return s != nil && other != nil && os.SameFile(s.info, other.info) && s.info.Size() == other.info.Size() && s.changed.Equal(other.changed)
}

// content is a regular file's, which is read once, from its start to its end.
type content struct {
	// nextData returns the first run of data from an offset on.
	nextData func(offset int64) (start, end int64, err error)
	readAt   func(data []byte, offset int64) error
	// state returns nil if the file's timestamps are not known exactly.
	state func() *fileState
}

// eachChunk visits the aligned chunks that are not all zeros. A payload has room for the offset before the data.
func (w *Writer) eachChunk(ctx context.Context, c content, size int64, visit func(offset int64, payload []byte) error) error {
	for offset, end := int64(0), int64(0); offset < size; offset += chunkSize {
		if offset >= end {
			start, runEnd, err := c.nextData(offset)
			if err != nil || start >= size {
				return err
			}
			offset, end = start-start%chunkSize, runEnd
		}
		payload := w.chunk[:offsetSize+min(size-offset, chunkSize)]
		data := payload[offsetSize:]
		if err := errors.Join(c.readAt(data, offset), ctx.Err()); err != nil {
			return err
		}
		if !bytes.Equal(data, zeros[:len(data)]) {
			if err := visit(offset, payload); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) extent(offset int64, payload []byte) error {
	binary.BigEndian.PutUint64(payload, uint64(offset))
	return w.frame(frameExtent, payload)
}

// stage sends a file's content ahead. After an error, the record still has exactly what was sent.
func (w *Writer) stage(ctx context.Context, key string, size int64, c content) error {
	file := &stagedFile{id: len(w.staged) + 1, chunks: map[int64][sha256.Size]byte{}}
	if _, again := w.staged[key]; again || size == 0 {
		return nil
	}
	w.staged[key] = file
	before := c.state()
	if err := w.jsonFrame(frameStaged, entry{Staged: file.id, Size: size}); err != nil {
		return err
	}
	began := time.Now()
	err := w.eachChunk(ctx, c, size, func(offset int64, payload []byte) error {
		file.chunks[offset] = sha256.Sum256(payload[offsetSize:])
		return w.extent(offset, payload)
	})
	if err == nil && before.equal(c.state()) && before.info.Size() == size && began.Sub(before.changed) > settleTime {
		file.settled = before
	}
	return err
}

// patch sends the chunks in which a file differs from its staged content.
func (w *Writer) patch(ctx context.Context, e entry, file *stagedFile, c content) error {
	e.Staged = file.id
	if err := w.jsonFrame(frameEntry, e); err != nil || file.settled.equal(c.state()) {
		return err
	}
	err := w.eachChunk(ctx, c, e.Size, func(offset int64, payload []byte) error {
		same := file.chunks[offset] == sha256.Sum256(payload[offsetSize:])
		if delete(file.chunks, offset); same {
			return nil
		}
		return w.extent(offset, payload)
	})
	for _, offset := range slices.Sorted(maps.Keys(file.chunks)) { // These are zeros now.
		if err == nil && offset < e.Size {
			payload := w.chunk[:offsetSize+min(e.Size-offset, chunkSize)]
			clear(payload)
			err = w.extent(offset, payload)
		}
	}
	return err
}
