package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// Filter picks records. Its zero value picks all.
type Filter struct {
	// Repo also picks the call that made the repo. A name can be used again, so
	// for one repo's own records set Since to when it was made.
	Repo         string
	Caller       func(Caller) bool
	Verdict      Verdict
	Since, Until time.Time
	// After is a sequence number.
	After uint64
}

func (f Filter) picks(r Record) bool {
	return (f.Repo == "" || r.Repo == f.Repo || r.Target == f.Repo && r.Operation == "repo.fork") &&
		(f.Caller == nil || f.Caller(r.Caller)) && (f.Verdict == "" || r.Verdict == f.Verdict) &&
		!f.precedes(r) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

// Reader reads a log, while it is written and across its rotations.
type Reader struct {
	path   string
	filter Filter
	// passed is the last record of the newest segment that was read. The rest
	// says how far the file after that has been.
	passed uint64
	file   fs.FileInfo
	offset int64
	// durable makes each record outlast a power cut before it is shown, so that its number is never used again.
	durable bool
}

// NewReader reads the log at path.
func NewReader(path string, filter Filter) *Reader { return &Reader{path: path, filter: filter} }

// Reader reads this log.
func (l *Log) Reader(filter Filter) *Reader { return NewReader(l.path, filter) }

// Read calls each with the records that it has not seen yet, oldest first.
func (r *Reader) Read(ctx context.Context, each func(Record) error) error {
	return r.read(ctx, func(record Record, _ []byte) error { return each(record) })
}

// Copy is Read that writes the records' lines to w.
func (r *Reader) Copy(ctx context.Context, w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	err := r.read(ctx, func(_ Record, line []byte) error {
		_, _ = buffered.Write(line) // An error stays.
		return buffered.WriteByte('\n')
	})
	return cmp.Or(err, buffered.Flush())
}

// Follow is Copy, until ctx ends.
func (r *Reader) Follow(ctx context.Context, w io.Writer) error {
	r.durable = true
	for {
		if err := r.Copy(ctx, w); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (r *Reader) read(ctx context.Context, each func(Record, []byte) error) error {
	repo, verdict := literalPrefix(r.filter.Repo), literalPrefix(string(r.filter.Verdict))
	return r.readLines(ctx, func(line []byte) error {
		if !bytes.Contains(line, repo) || !bytes.Contains(line, verdict) { // Far cheaper than parsing.
			return nil
		}
		if record, ok := ParseRecord(line); ok && r.filter.picks(record) {
			return each(record, line)
		}
		return nil
	})
}

// literalPrefix returns the start of a text, up to the first character that JSON might escape.
func literalPrefix(text string) []byte {
	if end := strings.IndexFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\<>&`, r) }); end >= 0 {
		text = text[:end]
	}
	return []byte(text)
}

func (r *Reader) readLines(ctx context.Context, each func([]byte) error) error {
	// Opened before the others are listed, so that a rotation in between loses nothing.
	current, missing := os.Open(r.path)
	if missing == nil {
		defer current.Close()
	}
	old, err := segments(r.path)
	if err != nil {
		return err
	}
	if missing != nil && (len(old) == 0 || !errors.Is(missing, fs.ErrNotExist)) {
		return missing
	}
	newest, _ := current.Stat()
	for _, segment := range old {
		if os.SameFile(segment.FileInfo, newest) {
			break
		}
		// A file's time is coarser than its records'.
		if segment.last > max(r.passed, r.filter.After) && !segment.ModTime().Add(time.Second).Before(r.filter.Since) {
			if err := r.readSegment(ctx, segment.path, each); err != nil {
				return err
			}
		}
		r.passed = max(r.passed, segment.last)
	}
	if missing != nil {
		return nil
	}
	return r.readFile(ctx, current, each)
}

func (r *Reader) readSegment(ctx context.Context, path string, each func([]byte) error) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) { // It has just expired.
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return r.readFile(ctx, file, each)
}

func (r *Reader) readFile(ctx context.Context, file *os.File, each func([]byte) error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !os.SameFile(info, r.file) {
		r.file, r.offset = info, r.filter.seek(file, info.Size())
	}
	unread := max(0, info.Size()-r.offset)
	if r.durable && unread > 0 {
		_ = file.Sync() // A copy may lie on a filesystem that cannot be written.
	}
	buffered := bufio.NewReaderSize(io.NewSectionReader(file, r.offset, unread), int(min(unread+1, maxRecord)))
	for ctx.Err() == nil {
		line, err := buffered.ReadSlice('\n')
		if errors.Is(err, io.EOF) { // A line without its end is still being written.
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		r.offset += int64(len(line))
		if err := each(bytes.TrimSuffix(line, []byte("\n"))); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// ParseRecord reads a line of the log. A crash can leave one that is no record.
func ParseRecord(line []byte) (record Record, ok bool) {
	err := json.Unmarshal(line, &record)
	return record, err == nil && record.Version == version && record.Sequence > 0
}
