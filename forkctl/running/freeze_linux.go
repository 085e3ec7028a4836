package running

import (
	"fmt"

	"bulkhead/forkctl/freeze"
	"bulkhead/isolate"
)

// IsFrozen reports whether the repo is a fork that must not run.
func (s *Supervisor) IsFrozen() bool {
	return s.host.Freeze.Suspends(s.record.GUID) && !s.record.IsGrand()
}

// CheckThawed fails for a frozen fork, whose dockerd would not answer.
func (s *Supervisor) CheckThawed() error {
	if s.IsFrozen() {
		return s.record.Error(freeze.ErrFrozen)
	}
	return nil
}

// ApplyFreeze suspends or resumes the running cell, as the host's freeze says. It may be called at any time.
func (s *Supervisor) ApplyFreeze() error {
	s.freezing.Lock()
	defer s.freezing.Unlock()
	c := s.Running()
	if c == nil {
		return nil
	}
	err := c.process.Suspend(s.host.Freeze.Suspends(s.record.GUID))
	if s.ReviewEgress(); err != nil && !c.HasEnded() {
		return fmt.Errorf("%s: %w", s.record.Name, err)
	}
	return nil
}

// startSandbox keeps a freeze from suspending a sandbox that is half started, whose caller would wait for it.
func (c *Cell) startSandbox(spec isolate.SandboxSpec) (*isolate.Sandbox, error) {
	s := c.repo
	s.freezing.RLock()
	defer s.freezing.RUnlock()
	if s.IsFrozen() || spec.Agent && s.host.Freeze.Suspends(s.record.GUID) {
		return nil, s.record.Error(freeze.ErrFrozen)
	}
	return c.process.StartSandbox(spec)
}
