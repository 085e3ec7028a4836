// Package freeze remembers where agents are stopped.
//
// A scope is a repo's name, which covers the repo and its forks, or All. It refuses agents by a repo's
// name. It suspends the repos that existed when it was set, so that a fork which a person makes later runs.
package freeze

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
)

// All is the scope of the whole host.
const All = ""

const version = 1

// ErrFrozen is the error of whatever needs a frozen fork to run.
var ErrFrozen = fault.New(fault.Denied, "is frozen").
	Try("Review it", "bulkhead", "repo", "report", "--name", fault.Repo).Try("An administrator can end the freeze with `bulkhead thaw`")

// Within reports whether a scope covers a repo's name.
func Within(name, scope string) bool {
	return scope == All || name == scope || strings.HasPrefix(name, scope+":")
}

// State is safe for concurrent use. Its caller makes one change at a time.
type State struct {
	path string

	mu sync.RWMutex
	// scopes has the GUIDs of the repos that each scope suspends.
	scopes map[string][]string
	// unreadable freezes everything, since the file may have said so.
	unreadable bool
	watched    map[*func()]string
}

type file struct {
	Version int                 `json:"version"`
	Scopes  map[string][]string `json:"scopes"`
}

// Open never fails, so that a damaged file does not keep production down.
func Open(path string) *State {
	s := &State{path: path, scopes: map[string][]string{}, watched: map[*func()]string{}}
	var stored file
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s
	} else if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if err == nil && stored.Version != version {
		err = fmt.Errorf("it has version %d, and this Bulkhead reads version %d", stored.Version, version)
	}
	if maps.Copy(s.scopes, stored.Scopes); err != nil {
		slog.Error("everything is frozen until `bulkhead thaw`, because this file cannot be read", "file", path, "error", err)
		s.scopes, s.unreadable = map[string][]string{All: nil}, true
	}
	return s
}

// Scopes lists those that are frozen.
func (s *State) Scopes() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.scopes))
}

// Covers reports whether agents are refused on a repo. With no name, it does so for calls on no repo.
func (s *State) Covers(name string) bool {
	return slices.ContainsFunc(s.Scopes(), func(scope string) bool { return Within(name, scope) })
}

// Suspends reports whether a fork, or the agents' sandboxes in a grand, must not run.
func (s *State) Suspends(guid string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, guids := range s.scopes {
		if slices.Contains(guids, guid) {
			return true
		}
	}
	return s.unreadable
}

// Watch calls cut if a freeze covers the repo, now or before stop is called. cut must not block.
func (s *State) Watch(name string, cut func()) (stop func()) {
	s.mu.Lock()
	s.watched[&cut] = name
	s.mu.Unlock()
	if s.Covers(name) {
		cut()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watched, &cut)
	}
}

// Add takes effect at once, and cuts what is watched. Save makes it last.
func (s *State) Add(scope string, guids []string) {
	s.mu.Lock()
	s.scopes[scope] = guids
	watched := maps.Clone(s.watched)
	s.mu.Unlock()
	for cut, name := range watched {
		if Within(name, scope) {
			(*cut)()
		}
	}
}

// Save stores the scopes. A file that could not be read is left, as it freezes all that they would.
func (s *State) Save() error {
	if s.unreadable {
		return nil
	}
	return s.write(s.scopes)
}

func (s *State) write(scopes map[string][]string) error {
	content, err := json.Marshal(file{version, scopes})
	if err == nil {
		err = durable.WriteFile(s.path, content, 0o600)
	}
	return err
}

// Remove ends a scope and those within it. After an error nothing has changed.
func (s *State) Remove(scope string) error {
	left := maps.Clone(s.scopes)
	maps.DeleteFunc(left, func(inner string, _ []string) bool { return Within(inner, scope) })
	for outer := range left {
		if Within(scope, outer) {
			return fault.Errorf(fault.Usage, "%s is part of a wider freeze", scope).Try("End that one", strings.Fields("bulkhead thaw "+outer)...)
		}
	}
	if len(left) == len(s.scopes) && scope != All {
		return fault.Errorf(fault.NotFound, "%.100q is not frozen", scope).Try("See what is", "bulkhead", "repo", "list")
	}
	if err := s.write(left); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes, s.unreadable = left, false
	return nil
}
