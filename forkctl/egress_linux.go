package forkctl

import (
	"cmp"
	"errors"
	"fmt"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

// The failures of a change to egress.
var (
	ErrNoGateway = fault.New(fault.Usage, "is a grand, whose traffic does not pass the gateway").
			Try("Name a fork or a scratch repo, or see how to set what a grand's forks get", "bulkhead", "egress", "limit", "--help")
	ErrInheritsIt = fault.New(fault.Usage, "is a fork, and has the limits of the repo that it comes from").
			Try("Set the limits on that repo, or use `bulkhead egress allow` and `deny` on this one")
)

// EgressLimits returns the default and the ceiling that hold for the repo and its forks.
func (r *Repo) EgressLimits() egress.Limits {
	return r.Record().Egress.Limits.Or(r.m.config.Egress.Limits)
}

// EgressLog returns what a repo has reached and tried to, since it was made. It
// starts nothing. A grand's is empty.
func (r *Repo) EgressLog() ([]egress.Count, error) {
	if l := r.running(); l != nil {
		if gateway := l.gateway.Load(); gateway != nil {
			return gateway.Counts(), nil
		}
	}
	return egress.ReadLog(r.egressLogFile())
}

// AllowEgress lets the repo reach more, from now on.
func (r *Repo) AllowEgress(rules []egress.Rule) error {
	return r.changeAccess(r.m.config.Egress.Sets.Allow, rules)
}

// DenyEgress lets the repo reach less. When it returns, the connections that this forbids are cut.
func (r *Repo) DenyEgress(rules []egress.Rule) error {
	return r.changeAccess(r.m.config.Egress.Sets.Deny, rules)
}

// changeAccess does not wait for the repo's turn, which a hook can keep for as long as it likes.
func (r *Repo) changeAccess(change func(egress.Access, []egress.Rule) egress.Access, rules []egress.Rule) error {
	if r.Record().Kind.IsGrand() {
		return fault.InRepo(r.name, ErrNoGateway)
	}
	r.m.egress.Lock()
	defer r.m.egress.Unlock()
	if err := r.whole(); err != nil {
		return err
	}
	before := r.Record().Egress.Access
	after := change(before, rules)
	if len(after) > egress.MaxRules {
		return egress.ErrTooManyRules
	}
	if err := r.update(func(record *catalog.Repo) { record.Egress.Access = after }); err != nil {
		return err
	}
	r.reviewEgress()
	return r.reroute(before, after)
}

// LimitEgress changes the limits of a repo that was created, and of all that was forked from it.
func (r *Repo) LimitEgress(edit func(*egress.Limits)) error {
	if r.Record().Kind == catalog.Fork {
		return fault.InRepo(r.name, ErrInheritsIt)
	}
	r.m.egress.Lock()
	defer r.m.egress.Unlock()
	limits := r.Record().Egress.Limits
	edit(&limits)
	if effective := limits.Or(r.m.config.Egress.Limits); effective.Ceiling != nil {
		if beyond := r.m.config.Egress.Sets.Beyond(effective.Ceiling, effective.Default); len(beyond) > 0 {
			return fmt.Errorf("%w: %s", egress.ErrPastCeiling, beyond)
		}
	}
	var errs []error
	for _, other := range r.m.ListAll() {
		if other == r || other.Record().Egress.Origin == r.guid {
			errs = append(errs, other.update(func(record *catalog.Repo) { record.Egress.Limits = limits }))
			other.reviewEgress()
		}
	}
	return errors.Join(errs...)
}

// firstEgress gives a new repo its limits, and for access the default and what
// was asked for. What its parent was allowed is not passed on. parent may be nil.
func (r *Repo) firstEgress(parent *Repo, wanted []egress.Rule) error {
	r.m.egress.Lock()
	defer r.m.egress.Unlock()
	var first catalog.Egress
	if parent != nil {
		first = parent.Record().Egress
		first.Origin, first.Access = cmp.Or(first.Origin, parent.guid), nil
	}
	host := r.m.config.Egress
	if !r.Record().Kind.IsGrand() {
		first.Access = host.Sets.Allow(host.Sets.Allow(nil, first.Limits.Or(host.Limits).Default), wanted)
	} else if len(wanted) > 0 {
		return fault.InRepo(r.name, ErrNoGateway)
	}
	// In memory only: the step that finishes the repo stores it.
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Egress = first
	return nil
}
