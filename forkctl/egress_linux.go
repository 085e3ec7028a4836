package forkctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"bulkhead/egress"
	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
	"bulkhead/isolate/network"
)

// The failures of a change to egress.
var (
	errNoGateway = fault.New(fault.Usage, "is a grand, whose traffic does not pass the gateway").
			Try("Name a fork or a scratch repo, or see how to set what a grand's forks get", "bulkhead", "egress", "limit", "--help")
	errInheritsLimits = fault.New(fault.Usage, "is a fork, and has the limits of the repo that it comes from").
				Try("Set the limits on that repo, or use `bulkhead egress allow` and `deny` on this one")
)

// Egress is what a repo and its forks may reach.
type Egress struct{ repo *Repo }

// Log returns what a repo has reached and tried to, since it was made. It
// starts nothing. A grand's is empty.
func (e *Egress) Log() ([]egress.Count, error) {
	if gateway := e.repo.Cell.Gateway(); gateway != nil {
		return gateway.Counts(), nil
	}
	return egress.ReadLog(e.repo.Cell.EgressLogFile())
}

// Allow lets the repo reach more, from now on.
func (e *Egress) Allow(rules []egress.Rule) error {
	return e.changeAccess(e.repo.m.config.Egress.Sets.Allow, rules)
}

// Deny lets the repo reach less. When it returns, the connections that this forbids are cut.
func (e *Egress) Deny(rules []egress.Rule) error {
	return e.changeAccess(e.repo.m.config.Egress.Sets.Deny, rules)
}

// copyAccess allows what another fork may reach, except the hosts that take only that fork's agent's key. Here they would take any.
func (e *Egress) copyAccess(from *Repo) error {
	access := from.Record().Egress.Access // Before the secrets, since a key is stored before its hosts are allowed.
	state, err := from.Secrets.Load()
	var locked []string
	for _, secret := range state.Secrets {
		if secret.Exclusive {
			locked = append(locked, secret.Hosts...)
		}
	}
	sets := e.repo.m.config.Egress.Sets
	rules, parseErr := sets.Parse(locked)
	if err := cmp.Or(err, parseErr); err != nil {
		return err
	}
	return e.changeAccess(func(egress.Access, []egress.Rule) egress.Access { return sets.Deny(access, rules) }, nil)
}

// changeAccess does not wait for the repo's opLock, which a hook can keep for as long as it likes.
func (e *Egress) changeAccess(change func(egress.Access, []egress.Rule) egress.Access, rules []egress.Rule) error {
	r := e.repo
	if r.record.IsGrand() {
		return r.record.Error(errNoGateway)
	}
	r.m.cells.EgressLock.Lock()
	defer r.m.cells.EgressLock.Unlock()
	if err := r.record.CheckUsable(); err != nil {
		return err
	}
	before := r.Record().Egress.Access
	after := change(before, rules)
	if len(after) > egress.MaxRules {
		return egress.ErrTooManyRules
	}
	if err := r.record.Update(func(record *catalog.Repo) { record.Egress.Access = after }); err != nil {
		return err
	}
	r.Cell.ReviewEgress()
	sets := r.m.config.Egress.Sets
	if cell := r.Cell.Running(); cell != nil && !slices.Equal(sets.Addresses(before), sets.Addresses(after)) {
		return network.RouteToGateway(cell.Process().Network(), sets.Addresses(after))
	}
	return nil
}

// Limit changes the limits of a repo that was created, and of all that was forked from it.
func (e *Egress) Limit(edit func(*egress.Limits)) error {
	r := e.repo
	if r.Record().Kind == catalog.Fork {
		return r.record.Error(errInheritsLimits)
	}
	r.m.cells.EgressLock.Lock()
	defer r.m.cells.EgressLock.Unlock()
	limits := r.Record().Egress.Limits
	edit(&limits)
	if effective := limits.Or(r.m.config.Egress.Limits); effective.Ceiling != nil {
		if beyond := r.m.config.Egress.Sets.Beyond(effective.Ceiling, effective.Default); len(beyond) > 0 {
			return fmt.Errorf("%w: %s", egress.ErrPastCeiling, beyond)
		}
	}
	var errs []error
	for _, other := range r.m.ListAll() {
		if other == r || other.Record().Egress.Origin == r.record.GUID {
			errs = append(errs, other.record.Update(func(record *catalog.Repo) { record.Egress.Limits = limits }))
			other.Cell.ReviewEgress()
		}
	}
	return errors.Join(errs...)
}

// initialize gives a new repo its limits, and for access the default and what
// was asked for. What its parent was allowed is not passed on. parent may be nil.
func (e *Egress) initialize(parent *Repo, wanted []egress.Rule) error {
	r := e.repo
	r.m.cells.EgressLock.Lock()
	defer r.m.cells.EgressLock.Unlock()
	var first catalog.Egress
	if parent != nil {
		first = parent.Record().Egress
		first.Origin, first.Access = cmp.Or(first.Origin, parent.record.GUID), nil
	}
	host := r.m.config.Egress
	if !r.record.IsGrand() {
		first.Access = host.Sets.Allow(host.Sets.Allow(nil, first.Limits.Or(host.Limits).Default), wanted)
	} else if len(wanted) > 0 {
		return r.record.Error(errNoGateway)
	}
	// In memory only: the step that finishes the repo stores it.
	return r.record.Stage(func(record *catalog.Repo) { record.Egress = first })
}
