package egress

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"bulkhead/internal/durable"
)

const (
	logVersion = 1
	// maxRows is for each verdict, so that a flood of refusals hides nothing that got out.
	maxRows   = 1000
	maxReason = 300
	// Others is the host of the row that counts what came after maxRows.
	Others = "(others)"
)

// The verdicts. What failed was allowed, but could not be reached.
const (
	Allowed = "allowed"
	Blocked = "blocked"
	Failed  = "failed"
)

// Count is one row of a fork's log.
type Count struct {
	Host string `json:"host"`
	// Port is 0 for a lookup, and for a protocol without ports.
	Port    int    `json:"port"`
	Verdict string `json:"verdict"`
	// Rule is the one that blocked it, and Reason its latest message.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Count is of connections; for what was blocked, also of lookups and requests.
	Count    int64     `json:"count"`
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	Last     time.Time `json:"last"`
}

type rowKey struct {
	host, verdict, rule string
	port                int
}

type logFile struct {
	Version int     `json:"version"`
	Counts  []Count `json:"counts"`
}

// ReadLog returns the counts that a gateway left at path, or none.
func ReadLog(path string) ([]Count, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file logFile
	if err == nil {
		err = json.Unmarshal(content, &file)
	}
	if err == nil && file.Version != logVersion {
		err = fmt.Errorf("it has version %d, and this Bulkhead reads version %d", file.Version, logVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("read the egress log %s: %w", path, err)
	}
	return file.Counts, nil
}

type log struct {
	path string

	mu        sync.Mutex
	rows      map[rowKey]*Count
	byVerdict map[string]int
	unsaved   bool
}

func openLog(path string) (*log, error) {
	counts, err := ReadLog(path)
	l := &log{path: path, rows: map[rowKey]*Count{}, byVerdict: map[string]int{}}
	for _, count := range counts {
		l.rows[count.key()] = &count
		l.byVerdict[count.Verdict]++
	}
	return l, err
}

func (c Count) key() rowKey { return rowKey{c.Host, c.Verdict, c.Rule, c.Port} }

// add counts one more of event, and reports whether it is the first of its row.
func (l *log) add(event Count) (row *Count, first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rows[event.key()] == nil && l.byVerdict[event.Verdict] >= maxRows {
		event = Count{Host: Others, Verdict: event.Verdict}
	}
	if row = l.rows[event.key()]; row == nil {
		row, first = &event, true
		l.rows[event.key()] = row
		l.byVerdict[event.Verdict]++
	}
	row.Count++
	row.Reason, row.Last, l.unsaved = fmt.Sprintf("%.*s", maxReason, event.Reason), time.Now().UTC(), true
	return row, first
}

// addBytes adds to the Sent or Received of a row.
func (l *log) addBytes(total *int64, n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*total += n
	l.unsaved = true
}

func (l *log) counts() (counts []Count) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, row := range l.rows {
		counts = append(counts, *row)
	}
	slices.SortFunc(counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Host, b.Host), a.Port-b.Port, cmp.Compare(a.Rule, b.Rule))
	})
	return counts
}

func (l *log) markUnsaved(unsaved bool) (before bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, l.unsaved = l.unsaved, unsaved
	return before
}

// save has one caller at a time.
func (l *log) save() error {
	if !l.markUnsaved(false) {
		return nil
	}
	content, err := json.Marshal(logFile{logVersion, l.counts()})
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(l.path), 0o700)); err == nil {
		err = durable.WriteFile(l.path, content, 0o600)
	}
	if err != nil {
		l.markUnsaved(true)
	}
	return err
}
