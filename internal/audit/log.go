package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"bulkhead/proxy"
)

// syncAfter is how long a record that nobody syncs may wait for the disk.
const syncAfter = time.Second

// Log is an open log, safe for concurrent use.
type Log struct {
	path   string
	limits limits
	// anchor is nil if the log is a pipe or a device, which is only ever written to.
	anchor *anchor

	mu     sync.Mutex
	file   *os.File
	opened fs.FileInfo
	head   Head
	// newest is the time of the open file's last record.
	newest time.Time
	// torn is set while the file does not end in a whole line.
	torn    bool
	syncDue bool
	closed  bool
	shares  shares
	space   space
}

// Open opens or makes the log at path, and carries on its chain.
func Open(path string) (*Log, error) { return open(path, standardLimits) }

func open(path string, limits limits) (*Log, error) {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		path = actual
	}
	l := &Log{path: path, limits: limits}
	if err := l.openFile(); err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	if l.opened.Mode().IsRegular() {
		if err := l.resume(); err != nil {
			l.file.Close()
			l.anchor.close()
			return nil, fmt.Errorf("open the audit log: %w", err)
		}
	}
	return l, nil
}

// Append adds an event. After an error the call that it is about must be refused.
func (l *Log) Append(event Event) error {
	event.Repo, event.Operation, event.Target = clip(event.Repo), clip(event.Operation), clip(event.Target)
	event.Caller.Tenant, event.Caller.AgentBy = clip(event.Caller.Tenant), clip(event.Caller.AgentBy)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	line, err := l.encode(event, now)
	if err != nil {
		return err
	}
	if err := l.charge(event, len(line), now); err != nil {
		if event.Verdict != Denied {
			return err
		}
		l.countRefusal(event)
		return nil
	}
	if err := l.write(line, now); err != nil {
		return err
	}
	l.tidy(now)
	return nil
}

// Record implements proxy.Recorder.
func (l *Log) Record(record proxy.Record) error { return l.Append(EventOf(record)) }

func (l *Log) encode(event Event, now time.Time) ([]byte, error) {
	return json.Marshal(Record{version, l.head.Sequence + 1, now.UTC(), event, l.head.hexHash()})
}

// note records something about the log itself.
func (l *Log) note(event Event) error {
	now := time.Now()
	line, err := l.encode(event, now)
	if err != nil {
		return err
	}
	return l.write(line, now)
}

func (l *Log) write(line []byte, now time.Time) error {
	if err := l.followPath(); err != nil {
		return fmt.Errorf("write the audit log: %w", err)
	}
	// Readers search a file by time. UTC drops the monotonic reading, which never steps back.
	if now.UTC().Before(l.newest) && l.anchor != nil && l.space.current > 0 {
		if err := l.rotate(); err != nil {
			slog.Error("rotate the audit log after the clock stepped back", "error", err)
		}
	}
	l.newest = now.UTC()
	head := headOf(l.head.Sequence+1, line)
	if l.torn {
		line = append([]byte("\n"), line...)
	}
	n, err := l.file.Write(append(line, '\n'))
	l.space.current += int64(n)
	if n > 0 {
		l.torn = n <= len(line)
	}
	if n >= len(line) { // Short of its line end at most, which the next write adds.
		l.head = head
	}
	if err != nil {
		return fmt.Errorf("write the audit log: %w", err)
	}
	if !l.syncDue {
		l.syncDue = true
		time.AfterFunc(syncAfter, func() {
			if err := l.Sync(); err != nil {
				slog.Error("sync the audit log", "error", err)
			}
		})
	}
	return nil
}

// Path returns where the log is.
func (l *Log) Path() string { return l.path }

// Head returns the last record that was appended.
func (l *Log) Head() Head {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// Sync makes what was appended outlast a power cut.
func (l *Log) Sync() error {
	l.mu.Lock()
	file, head := l.file, l.head
	l.syncDue = false
	l.mu.Unlock()
	if l.anchor == nil {
		return nil
	}
	// A file that was closed meanwhile was synced first.
	if err := file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
		return err
	}
	return l.anchor.advance(head)
}

// Close syncs and closes the log.
func (l *Log) Close() error {
	l.mu.Lock()
	err := l.noteFloods()
	l.closed = true
	l.mu.Unlock()
	err = errors.Join(err, l.Sync(), l.file.Close())
	l.anchor.close()
	return err
}
