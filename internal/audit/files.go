package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"bulkhead/internal/durable"
)

// segment is a full file of the log. Its name ends in the number of its last record.
type segment struct {
	path string
	last uint64
	fs.FileInfo
}

// segments returns them oldest first.
func segments(path string) (found []segment, _ error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		digits, ours := strings.CutPrefix(entry.Name(), filepath.Base(path)+".")
		last, notNumber := strconv.ParseUint(digits, 10, 64)
		if !ours || notNumber != nil || len(digits) != segmentDigits {
			continue
		}
		if info, err := entry.Info(); err == nil { // Otherwise it has just expired.
			found = append(found, segment{filepath.Join(dir, entry.Name()), last, info})
		}
	}
	return found, err
}

const segmentDigits = 15

func (l *Log) openFile() error {
	file, err := os.OpenFile(l.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	last := []byte{'\n'}
	if err == nil && info.Size() > 0 && info.Mode().IsRegular() {
		_, err = file.ReadAt(last, info.Size()-1)
	}
	if err != nil {
		file.Close()
		return err
	}
	l.file.Close()
	l.file, l.opened, l.torn, l.space.current = file, info, last[0] != '\n', info.Size()
	return nil
}

// followPath keeps records from going to a file that was removed or replaced.
func (l *Log) followPath() error {
	if l.closed {
		return os.ErrClosed
	}
	if l.anchor == nil {
		return nil
	}
	if info, err := os.Stat(l.path); err == nil && os.SameFile(info, l.opened) && info.Size() == l.space.current {
		return nil
	}
	return l.openFile()
}

// resume finds where the hash chain ends. If the file ends before the record that its head names, the chain continues
// from the head, so that the truncation stays detectable.
func (l *Log) resume() (err error) {
	if l.anchor, err = openAnchor(l.path); err != nil {
		return err
	}
	if err := l.openFile(); err != nil { // The previous writer may have gone on until now.
		return err
	}
	anchored, noHead := readHead(l.path)
	if errors.Is(noHead, errNewer) {
		return noHead
	}
	l.head = anchored
	tail, err := io.ReadAll(io.NewSectionReader(l.file, max(0, l.opened.Size()-maxRecord), maxRecord))
	if err != nil {
		return err
	}
	for line := range bytes.SplitSeq(tail, []byte("\n")) {
		if record, ok := ParseRecord(line); ok {
			if l.newest = record.Time; record.Sequence > anchored.Sequence {
				l.head = headOf(record.Sequence, line)
			}
		}
	}
	if noHead != nil && l.opened.Size() > 0 {
		if err := l.note(Event{Operation: headless, Verdict: Failed}); err != nil {
			return err
		}
	}
	l.tidy(time.Now())
	return errors.Join(l.Sync(), l.anchor.file.Sync(), durable.Sync(filepath.Dir(l.path)))
}

// space is how much of the disk the log has.
type space struct {
	current int64
	// full is set while the log is at its size limit, or the disk nearly so.
	full    bool
	checked time.Time
}

// tidy rotates and expires files. The log stays intact even if this fails.
func (l *Log) tidy(now time.Time) {
	const every = 10 * time.Second
	due := l.space.current >= l.limits.segment
	if l.anchor == nil || !due && now.Sub(l.space.checked) < every {
		return
	}
	l.space.checked = now
	l.shares.forgetIdle(now)
	var err error
	if due {
		err = l.rotate()
	}
	if err := errors.Join(err, l.expire(now)); err != nil {
		l.space.full = l.space.full || due
		slog.Error("rotate the audit log", "error", err)
	}
}

func (l *Log) rotate() error {
	if l.torn { // Readers would wait for the rest of that line.
		if _, err := l.file.WriteString("\n"); err != nil {
			return err
		}
		l.torn = false
	}
	// The head first, since the new file will not say where the chain ends.
	if err := l.file.Sync(); err != nil {
		return err
	}
	if err := errors.Join(l.anchor.advance(l.head), l.anchor.file.Sync()); err != nil {
		return err
	}
	if err := os.Rename(l.path, fmt.Sprintf("%s.%0*d", l.path, segmentDigits, l.head.Sequence)); err != nil {
		return err
	}
	return errors.Join(l.openFile(), durable.Sync(filepath.Dir(l.path)))
}

// expire removes files by age alone, so that no amount of new records pushes out old ones.
func (l *Log) expire(now time.Time) error {
	old, err := segments(l.path)
	if err != nil {
		return err
	}
	for ; len(old) > 0 && now.Sub(old[0].ModTime()) > l.limits.keep; old = old[1:] {
		if err := l.note(Event{Operation: expire, Target: strconv.FormatUint(old[0].last, 10), Verdict: Allowed}); err != nil {
			return err
		}
		if err := l.file.Sync(); err != nil {
			return err
		}
		if err := os.Remove(old[0].path); err != nil {
			return err
		}
	}
	size := l.space.current
	for _, segment := range old {
		size += segment.Size()
	}
	l.space.full = size >= l.limits.total || diskNearlyFull(l.path, l.limits.reserve)
	return nil
}
