package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/share"
	"bulkhead/isolate"
	"bulkhead/policy"
	"bulkhead/proxy"
)

// sessionNote is what a daemon needs to look after a session. The cell keeps it for the next one.
type sessionNote struct {
	api.Attachment
	// Owner, Operation and Params are the call that started it, which each new policy judges again.
	Owner     caller.Identity `json:"owner"`
	Operation string          `json:"operation"`
	Params    json.RawMessage `json:"params"`
	// Programs is the copy in the store that it has mounted.
	Programs string `json:"programs,omitempty"`
}

// session is a shell that outlives its client and the daemon.
type session struct {
	sessionNote
	repo    *forkctl.Repo
	shell   *running.Shell
	clients atomic.Int32
	// end kills what runs in it, and returns once it is off the list.
	end func()
}

// sessions are by their ids.
type sessions struct {
	mu   sync.Mutex
	byID map[string]*session
}

func (t *sessions) add(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]*session{}
	}
	t.byID[s.Session.ID] = s
}

func (t *sessions) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, s.Session.ID)
}

func (t *sessions) find(id string) (*session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.byID[id]; s != nil {
		return s, nil
	}
	return nil, fault.Errorf(fault.NotFound, "there is no session %.40q: it has ended, or its repo was stopped", id).Try("See those that there are", "bulkhead", "term", "list")
}

// all returns them oldest first.
func (t *sessions) all() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.byID), func(a, b *session) int { return a.Session.Started.Compare(b.Session.Started) })
}

func (t *sessions) usesPrograms(path string) bool {
	return slices.ContainsFunc(t.all(), func(s *session) bool { return s.Programs == path })
}

// describe asks the holder whether the command has ended.
func (s *session) describe() api.Session {
	info := s.Session
	var err error
	switch info.ExitCode, err = s.shell.Session.ExitCode(); {
	case err != nil:
		info.State = api.SessionUnknown
	case info.ExitCode != nil:
		info.State = api.SessionEnded
	case s.clients.Load() > 0:
		info.State = api.SessionAttached
	default:
		info.State = api.SessionDetached
	}
	return info
}

// sessionFacts are what policy sees of the session that a call names.
type sessionFacts struct {
	ID    string `json:"id"`
	UID   uint32 `json:"uid"`
	Agent bool   `json:"agent"`
	Key   string `json:"key"`
}

func (s *session) facts() sessionFacts {
	if s == nil {
		return sessionFacts{}
	}
	return sessionFacts{s.Session.ID, s.Owner.UID, s.Owner.Agent, s.Owner.Key}
}

// startSession runs spec as a session, and attaches the call to it unless that asks for it detached.
func (d *daemon) startSession(ctx context.Context, r *request, spec isolate.SandboxSpec, note sessionNote, detach bool) (api.Exit, error) {
	note.Owner, note.Operation, note.Params = r.caller, r.Operation, r.Params
	info := &note.Session
	info.ID, info.Repo, info.UID = strings.ToLower(rand.Text()[:8]), r.repo.Name(), r.caller.UID
	info.HasTerminal, info.Started = spec.Terminal != nil, time.Now().UTC()
	encoded, err := json.Marshal(note)
	if err != nil {
		return api.Exit{}, err
	}
	spec.Session = &isolate.SessionSpec{ID: info.ID, Detached: detach, Note: encoded}
	shell, release, err := r.openShell(ctx, spec)
	if err != nil {
		return api.Exit{}, err
	}
	s := &session{sessionNote: note, repo: r.repo, shell: shell}
	if err := d.supervise(s, release, r.approvals); err != nil {
		return api.Exit{}, err
	}
	if detach {
		return api.Exit{Running: true, Session: info.ID}, nil
	}
	return r.attachSession(ctx, s, spec.Terminal, nil)
}

// supervise lists a session and answers its `bulkhead` until it ends.
func (d *daemon) supervise(s *session, release func(), approvals []policy.Approval) error {
	ctx, cancel := context.WithCancel(context.Background())
	stopServing := d.serveSandbox(ctx, s.shell, s.repo, s.Owner)
	s.end = sync.OnceFunc(func() {
		cancel()
		s.shell.Close()
		stopServing()
		release()
		d.sessions.remove(s)
	})
	d.sessions.add(s)
	go func() {
		s.shell.Wait()
		s.end()
	}()
	if err := d.endWhenRefused(ctx, s, approvals); err != nil {
		s.end()
		return err
	}
	return nil
}

// endWhenRefused judges the call that started a session, now and under each later policy.
func (d *daemon) endWhenRefused(ctx context.Context, s *session, approvals []policy.Approval) error {
	params, err := d.handlers[s.Operation].decode(s.Params)
	if err != nil {
		return err
	}
	input := repoInput{Version: inputVersion, TimeNS: time.Now().UnixNano(), Operation: s.Operation, Caller: s.Owner, Repo: factsOf(s.repo), Params: params}
	event := audit.Event{Caller: audit.CallerOf(proxyCaller(s.Owner, viaControl)), Repo: s.repo.Name(), Operation: s.Operation, Target: s.Session.Command}
	decision := d.approve(input, event, d.policies.of(input.Repo.Name).repo.Decide(ctx, input).Under(approvals, policy.SameRule))
	if event = event.Judged(decision); !decision.Allowed {
		d.note(event)
		return refusal(decision)
	}
	d.follow(ctx, judged{input, event, decision.Approvals}, func() bool { return true }, func(error) { go s.end() })
	return nil
}

// adoptSessions takes over those that an earlier daemon started in repo.
func (d *daemon) adoptSessions(repo *forkctl.Repo) {
	notes := map[string]sessionNote{}
	shells, err := repo.Entry.AdoptShells(func(spec isolate.SessionSpec) (proxy.Caller, error) {
		var note sessionNote
		if json.Unmarshal(spec.Note, &note) != nil || d.handlers[note.Operation].decode == nil {
			return proxy.Caller{}, fmt.Errorf("the record of the session %s is damaged", spec.ID)
		}
		notes[spec.ID] = note
		return proxyCaller(note.Owner, viaControl), nil
	})
	for _, shell := range shells {
		release, ok := repo.Cell.Descriptors(sandboxShare).Take(share.Sandbox)
		if !ok { // It fitted when it began.
			release = func() {}
		}
		err = errors.Join(err, d.supervise(&session{sessionNote: notes[shell.Session.ID], repo: repo, shell: shell}, release, nil))
	}
	if err != nil {
		slog.Error("a session could not be adopted, and was ended", "repo", repo.Name(), "error", err)
	}
}
