// Package approval keeps the requests that `ask` rules make, and people's answers to them.
//
// Each request is a file, written before it takes effect. One that cannot be read grants nothing.
package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/durable"
	"bulkhead/policy"
)

const (
	version = 1

	pendingLife = 24 * time.Hour
	singleLife  = time.Hour
	maxGrant    = 24 * time.Hour
	// refusalLife keeps a program that retries from asking again at once.
	refusalLife = 10 * time.Minute
	keptFor     = 24 * time.Hour

	maxPerMinute, maxPendingEach = 10, 20 // for one caller
	maxStored                    = 1000
	maxSize                      = 64 << 10
)

// Config is what a Store needs.
type Config struct {
	Dir string
	// Record puts an answer in the audit log. After an error, nothing is granted.
	Record func(audit.Event) error
	// Notify, if set, tells people of a request without waiting, and calls delivered once that has worked.
	Notify func(text string, delivered func())
	// Repo, if set, returns a repo's GUID and who made it, or "" if there is no such repo.
	Repo func(name string) (guid string, creator uint32)
	// Flags are added to the commands that a refusal suggests.
	Flags string
}

// Store is safe for concurrent use.
type Store struct {
	config Config

	mu       sync.Mutex
	requests map[string]*request
	// answered is closed and replaced at each answer.
	answered chan struct{}
}

// request is what its file holds.
type request struct {
	Version int `json:"version"`
	api.Approval
	Asks []policy.Ask `json:"asks"`
	// RepoGUID keeps a grant from serving a later repo of the same name.
	RepoGUID string `json:"repo_guid"`
	// Person is the uid of the person behind the asker. For a gateway or a container, that is who made the repo.
	Person   uint32 `json:"person"`
	Notified bool   `json:"notified"`

	// live lasts as long as the grant, and end cuts it short. They are nil without a grant.
	live context.Context
	end  context.CancelFunc
}

// state is the stored one, unless time has run out.
func (r *request) state() api.ApprovalState {
	if r.State == api.ApprovalPending && r.isOver() || r.State == api.ApprovalGranted && !r.isLive() {
		return api.ApprovalExpired
	}
	return r.State
}

func (r *request) isOver() bool { return !time.Now().Before(r.Until) }

func (r *request) isLive() bool { return r.live != nil && r.live.Err() == nil && !r.isOver() }

func (r *request) isOpen() bool { return r.state() == api.ApprovalPending || r.isLive() }

func (r *request) begin() { r.live, r.end = context.WithDeadline(context.Background(), r.Until) }

// summary leaves out what may hold a password.
func (r *request) summary() api.Approval {
	summary := r.Approval
	summary.State, summary.Detail = r.state(), ""
	return summary
}

// Open reads the folder, which it makes if need be, and announces the requests that nobody was told of.
func Open(config Config) (*Store, error) {
	if err := errors.Join(os.MkdirAll(config.Dir, 0o700), durable.RemoveDrafts(config.Dir, "")); err != nil {
		return nil, fmt.Errorf("open the approvals: %w", err)
	}
	entries, err := os.ReadDir(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("open the approvals: %w", err)
	}
	s := &Store{config: config, requests: map[string]*request{}, answered: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		if err := s.load(filepath.Join(config.Dir, entry.Name())); err != nil {
			slog.Error("an approval is ignored", "file", entry.Name(), "error", err)
		}
	}
	s.tidy()
	for _, r := range s.sorted() {
		if r.state() == api.ApprovalPending && !r.Notified {
			s.notify(r)
		}
	}
	return s, nil
}

func (s *Store) path(id string) string { return filepath.Join(s.config.Dir, id+".json") }

func (s *Store) load(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	r := &request{}
	if err := json.Unmarshal(content, r); err != nil {
		return err
	}
	if r.Version != version || s.path(r.ID) != path || len(r.Asks) != len(r.Reasons) {
		return fmt.Errorf("it is not a request of version %d", version)
	}
	if r.State == api.ApprovalGranted || r.State == api.ApprovalUsed {
		r.begin()
	}
	s.requests[r.ID] = r
	return nil
}

// update changes a request only if the change reaches the disk.
func (s *Store) update(r *request, change func(*request)) error {
	changed := *r
	change(&changed)
	content, err := json.Marshal(changed)
	if err == nil {
		err = durable.WriteFile(s.path(r.ID), content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("store request %s: %w", r.ID, err)
	}
	*r, s.requests[r.ID] = changed, r
	return nil
}

// sorted returns the requests, oldest first.
func (s *Store) sorted() []*request {
	return slices.SortedFunc(maps.Values(s.requests), func(a, b *request) int { return a.AskedAt.Compare(b.AskedAt) })
}

// tidy removes requests that ended long ago, and any that have ended while the store is full.
func (s *Store) tidy() {
	for _, r := range s.sorted() {
		if !r.isOpen() && (time.Since(r.Until) > keptFor || len(s.requests) >= maxStored) {
			s.remove(r)
		}
	}
}

func (s *Store) remove(r *request) {
	if err := os.Remove(s.path(r.ID)); err != nil {
		slog.Error("remove an approval", "error", err)
	}
	delete(s.requests, r.ID)
}

func (s *Store) notify(r *request) {
	if s.config.Notify == nil {
		return
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Approval needed: %s\nAsked by %s\nCall: %s %s %s\n", r.ID, oneLine(r.Asker.String()), oneLine(r.Repo), r.Operation, oneLine(r.Target))
	for _, reason := range r.Reasons[:min(len(r.Reasons), 5)] {
		fmt.Fprintf(&text, "Why: %s [%s]\n", oneLine(reason.Message), oneLine(reason.Rule))
	}
	s.config.Notify(text.String()+"Review: "+s.command("show", r), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.requests[r.ID] == r {
			_ = s.update(r, func(r *request) { r.Notified = true }) // At worst it is announced twice.
		}
	})
}

func (s *Store) command(verb string, r *request) string {
	return "bulkhead approval " + verb + " " + r.ID + s.config.Flags
}
