package approval

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/fault"
)

// List does the work of `approval list`. Like the other commands, it serves the daemon and a stand-alone proxy alike.
func (s *Store) List(_ context.Context, v Viewer, p api.ApprovalListParams) ([]api.Approval, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []api.Approval{}
	for _, r := range s.sorted() {
		if v.sees(r) && (p.All || r.state() == api.ApprovalPending || r.state() == api.ApprovalGranted) {
			list = append(list, r.summary())
		}
	}
	return list, nil
}

func (s *Store) find(v Viewer, id string) (*request, error) {
	if r := s.requests[id]; r != nil && v.sees(r) {
		return r, nil
	}
	return nil, notFound(id)
}

func notFound(id string) error {
	return fault.Errorf(fault.NotFound, "there is no request %.40q that you may see", id).
		Try("List them", "bulkhead", "approval", "list", "--all")
}

// Show returns a request with its detail.
func (s *Store) Show(_ context.Context, v Viewer, p api.ApprovalID) (api.Approval, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.find(v, p.ID)
	if err != nil {
		return api.Approval{}, err
	}
	shown := r.summary()
	shown.Detail = r.Detail
	return shown, nil
}

// Grant answers a pending request.
func (s *Store) Grant(_ context.Context, v Viewer, p api.ApprovalGrantParams) (api.Approval, error) {
	span, ok := singleLife, true
	if p.For != "" {
		span, ok = api.ParseSpan(p.For)
	}
	if !ok || span < time.Second || span > maxGrant {
		return api.Approval{}, fault.Errorf(fault.Usage, "--for %.40q is not a time from 1s to 24h", p.For).Try("Give one such as 30m")
	}
	return s.answer(v, p.ID, func(r *request) error {
		if !v.mayGrant(r) {
			return fault.Errorf(fault.Denied, "only %s, in person, may grant request %s", r.approver(), r.ID).Try("Ask them to run this command")
		}
		if r.state() != api.ApprovalPending {
			return notNow(r, "granted")
		}
		if err := s.record(v, r, api.ApprovalGranted, audit.Approval{ID: r.ID, By: v.name(), For: cmp.Or(p.For, "one call")}); err != nil {
			return fault.Errorf(fault.Failed, "a grant that cannot be recorded is refused: %v", err)
		}
		return s.update(r, func(r *request) {
			r.State, r.AnsweredBy, r.Timed, r.Until = api.ApprovalGranted, v.name(), p.For != "", time.Now().UTC().Add(span)
			r.begin()
		})
	})
}

// Refuse answers a pending request.
func (s *Store) Refuse(_ context.Context, v Viewer, p api.ApprovalID) (api.Approval, error) {
	return s.answer(v, p.ID, func(r *request) error {
		if r.state() != api.ApprovalPending {
			return notNow(r, "refused")
		}
		return s.end(v, r, api.ApprovalRefused, refusalLife)
	})
}

// Revoke ends a grant, and with it the streams that it let through.
func (s *Store) Revoke(_ context.Context, v Viewer, p api.ApprovalID) (api.Approval, error) {
	return s.answer(v, p.ID, func(r *request) error {
		if !r.isLive() {
			return notNow(r, "revoked")
		}
		r.end()
		return s.end(v, r, api.ApprovalRevoked, 0)
	})
}

// end holds even on a full disk, where the request is removed instead.
func (s *Store) end(v Viewer, r *request, state api.ApprovalState, remembered time.Duration) error {
	err := s.update(r, func(r *request) { r.State, r.AnsweredBy, r.Until = state, v.name(), time.Now().UTC().Add(remembered) })
	if err != nil {
		s.remove(r)
	}
	return errors.Join(err, s.record(v, r, state))
}

func (s *Store) answer(v Viewer, id string, change func(*request) error) (api.Approval, error) {
	if v.Agent {
		return api.Approval{}, fault.Errorf(fault.Denied, "an agent cannot answer a request").Try("Ask a person to run this in a terminal of their own")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.find(v, id)
	if err != nil {
		return api.Approval{}, err
	}
	err = change(r)
	close(s.answered)
	s.answered = make(chan struct{})
	return r.summary(), err
}

func notNow(r *request, verb string) error {
	return fault.Errorf(fault.Usage, "request %s is %s, so it cannot be %s", r.ID, r.state(), verb).
		Try("A pending request can be granted or refused, and a grant can be revoked. The call files a new request when it is made again")
}

func (s *Store) record(v Viewer, r *request, state api.ApprovalState, granted ...audit.Approval) error {
	return s.config.Record(audit.Event{
		Caller: v.Caller, Repo: r.Repo, Operation: "approval." + string(state), Target: strings.TrimSpace(r.Operation + " " + r.Target),
		Verdict: audit.Allowed, Request: r.ID, Approvals: granted, Production: true,
	})
}

// Wait serves whoever knows the id, since a request of a fork's gateway has no user. It tells them only the outcome.
func (s *Store) Wait(ctx context.Context, _ Viewer, p api.ApprovalWaitParams) (api.Approval, error) {
	patience, ok := pendingLife, true
	if p.Timeout != "" {
		patience, ok = api.ParseSpan(p.Timeout)
	}
	if !ok {
		return api.Approval{}, fault.Errorf(fault.Usage, "%.40q is not a time", p.Timeout).Try("Give a timeout such as 50s or 10m")
	}
	for timeout := time.After(patience); ; {
		outcome, answered := s.outcome(p.ID)
		switch outcome.State {
		case "":
			return outcome, notFound(p.ID)
		case api.ApprovalGranted, api.ApprovalUsed:
			return outcome, nil
		case api.ApprovalPending:
		default:
			return outcome, fault.Errorf(fault.Denied, "request %s is %s", p.ID, outcome.State).Try("Do without it, or talk to the person who decides")
		}
		select {
		case <-answered:
		case <-time.After(time.Until(outcome.Until)):
		case <-timeout:
			return outcome, fault.Errorf(fault.Busy, "nobody has answered request %s yet", p.ID).Try("Wait again")
		case <-ctx.Done():
			return outcome, context.Cause(ctx)
		}
	}
}

func (s *Store) outcome(id string) (outcome api.Approval, answered <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.requests[id]; r != nil {
		outcome = api.Approval{
			ID: id, State: r.state(), Reasons: []api.ApprovalReason{}, AskedAt: r.AskedAt, Until: r.Until, Timed: r.Timed, AnsweredBy: r.AnsweredBy,
		}
	}
	return outcome, s.answered
}
