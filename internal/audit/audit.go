// Package audit keeps the record of every change and refusal: one JSON object
// a line, each with the hash of the line before it.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"bulkhead/policy"
	"bulkhead/proxy"
)

const (
	version = 1
	// maxText bounds each text that a caller chose, and so a record.
	maxText   = 1024
	maxRecord = 1 << 20
)

// Verdict is what became of a call.
type Verdict string

// The verdicts. A change is recorded as Allowed before it is made, and once
// more as Failed if it then fails.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	Failed  Verdict = "failed"
)

// Caller is who made a call, and through which door.
type Caller struct {
	UID     uint32 `json:"uid"`
	GID     uint32 `json:"gid"`
	PID     int32  `json:"pid,omitempty"`
	Agent   bool   `json:"agent,omitempty"`
	AgentBy string `json:"agent_by,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Via     string `json:"via"`
}

// Event is one call. It never holds a secret, an environment value or a login.
type Event struct {
	Caller    Caller  `json:"caller"`
	Repo      string  `json:"repo,omitempty"`
	Operation string  `json:"operation"`
	Target    string  `json:"target,omitempty"`
	Verdict   Verdict `json:"verdict"`
	// Rules are those that refused the call, and Waived those that would have.
	Rules      []string `json:"rules,omitempty"`
	Waived     []string `json:"waived,omitempty"`
	PolicyHash string   `json:"policy_hash,omitempty"`
	// Error is the code of a failure; its message may quote the repo's contents.
	Error string `json:"error,omitempty"`
}

// Judged returns the event with a decision's verdict and reasons.
func (e Event) Judged(decision policy.Decision) Event {
	e.Verdict, e.PolicyHash = Denied, decision.PolicyHash
	if decision.Allowed {
		e.Verdict = Allowed
	}
	e.Rules, e.Waived = ruleNames(decision.Violations), ruleNames(decision.Waived)
	return e
}

func ruleNames(violations []policy.Violation) (names []string) {
	for _, violation := range violations {
		if name := clip(violation.Rule); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func clip(text string) string { return text[:min(len(text), maxText)] }

// Record is one line of the log.
type Record struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Event
	// Previous is the SHA-256 of the line before, without its line end.
	Previous string `json:"previous"`
}

// Log is an open log, safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	file     *os.File
	previous [sha256.Size]byte
	// torn is set while the file does not end in a whole line.
	torn bool
}

// Open opens or makes the log at path, and carries on its chain.
func Open(path string) (*Log, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	log := &Log{file: file}
	if err := log.findEnd(); err != nil {
		file.Close()
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return log, nil
}

func (l *Log) findEnd() error {
	info, err := l.file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	tail, err := io.ReadAll(io.NewSectionReader(l.file, max(0, info.Size()-maxRecord), maxRecord))
	if err != nil {
		return err
	}
	tail, whole := bytes.CutSuffix(tail, []byte("\n"))
	l.previous, l.torn = sha256.Sum256(tail[bytes.LastIndexByte(tail, '\n')+1:]), !whole
	return nil
}

// Append adds an event. After an error the call that it is about must be refused.
func (l *Log) Append(event Event) error {
	event.Repo, event.Operation, event.Target = clip(event.Repo), clip(event.Operation), clip(event.Target)
	l.mu.Lock()
	defer l.mu.Unlock()
	line, err := json.Marshal(Record{version, time.Now().UTC(), event, hex.EncodeToString(l.previous[:])})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(line)
	if l.torn {
		line = append([]byte("\n"), line...)
	}
	if _, err := l.file.Write(append(line, '\n')); err != nil {
		return fmt.Errorf("write the audit log: %w", errors.Join(err, l.findEnd()))
	}
	l.previous, l.torn = sum, false
	return nil
}

// Record implements proxy.Recorder.
func (l *Log) Record(record proxy.Record) error {
	return l.Append(Event{
		Caller: CallerOf(record.Caller), Repo: record.Repo.Name, Operation: record.Operation, Target: record.Target,
	}.Judged(record.Decision))
}

// CallerOf returns a proxy's caller as the log shows it.
func CallerOf(c proxy.Caller) Caller {
	return Caller{UID: c.UID, GID: c.GID, PID: c.PID, Agent: c.Agent, AgentBy: c.AgentBy, Tenant: c.Tenant, Via: c.Via}
}

// Sync makes what was appended outlast a power cut.
func (l *Log) Sync() error { return l.file.Sync() }

// Close closes the log.
func (l *Log) Close() error { return l.file.Close() }
