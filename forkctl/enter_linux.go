package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/ownership"
	"bulkhead/forkctl/running"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
	"bulkhead/isolate/network"
)

// A repo is private or shared, never both: whoever can write to it can have its agent run anything.
var (
	errShared  = fault.New(fault.Denied, "has been used by another user, so it cannot hold your login").Try("Work in a fork of your own, which --tag makes")
	errPrivate = fault.New(fault.Denied, "holds its creator's login").Try("Work in a fork of your own, which --tag makes")
)

// Entry is how people and agents get into a repo, and who may.
type Entry struct{ repo *Repo }

// OpenShell starts a command in a new sandbox, and before that the repo's cell
// if it is stopped. In a repo that was taken down, no container starts.
func (e *Entry) OpenShell(ctx context.Context, job *Job, spec isolate.SandboxSpec) (shell *running.Shell, err error) {
	r := e.repo
	defer r.activity.Begin()()
	cell, err := r.ensureOpen(ctx, job, true)
	if err != nil {
		return nil, err
	}
	err = inOrder(func() error { return e.beforeUse(ctx, "before a shell") }, func() error { return r.Review.noteShell(&spec) })
	if err == nil {
		spec.Agent = job.Caller.Agent
		shell, err = cell.OpenShell(job.Caller, spec)
	}
	if err == nil {
		shell.OnClose = r.activity.Begin()
	} else if cell.HasEnded() { // It was stopped meanwhile, and any step may have missed its files.
		err = cmp.Or(r.record.CheckUsable(), r.record.Error(fmt.Errorf("%w by a command that stopped it", ErrInterrupted)))
	}
	return shell, err
}

// OpenPort returns a way to a TCP port on the repo's own localhost, and starts the repo if need be.
func (e *Entry) OpenPort(ctx context.Context, job *Job, port uint16) (running.Dialer, error) {
	r := e.repo
	if _, err := r.ensureOpen(ctx, job, false); err != nil {
		return nil, err
	}
	if err := e.beforeUse(ctx, "before a tunnel"); err != nil {
		return nil, err
	}
	oneAtATime := make(chan struct{}, 1) // Each dial holds a thread.
	return func(ctx context.Context) (net.Conn, error) {
		cell := r.Cell.IfOpen()
		if cell == nil {
			return nil, r.record.Error(ErrDown)
		}
		oneAtATime <- struct{}{}
		defer func() { <-oneAtATime }()
		return r.activity.Watch(network.Dial(ctx, cell.Process().Network(), "tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)))
	}, nil
}

// admitToPort counts a client of a fork's published port as someone who works in it.
func (e *Entry) admitToPort(protocol string, client, host netip.AddrPort) bool {
	r := e.repo
	if !r.m.config.Gatekeeper.AdmitToPort(r, protocol, client, host) {
		return false
	}
	r.activity.Begin()()
	r.logFailure("note the use of a fork", e.beforeUse(r.m.closing, "before a connection"))
	return true
}

// beforeUse checkpoints a grand now and then. Of a fork, it records that it may now
// differ from its starting point, or from its last review.
func (e *Entry) beforeUse(ctx context.Context, reason string) error {
	r := e.repo
	if r.record.IsGrand() {
		r.Checkpoints.NoteUse()
		return r.Checkpoints.BeforeUse(ctx, reason)
	}
	if r.Record().Work == catalog.WorkUnreviewed {
		return nil
	}
	return r.record.Update(func(record *catalog.Repo) { record.Work = catalog.WorkUnreviewed })
}

// Share changes whom a fork or scratch repo is shared with.
func (e *Entry) Share(change func(ownership.Ownership) ownership.Ownership) error {
	return e.repo.record.Update(func(record *catalog.Repo) { record.Ownership = new(change(record.Owners())) })
}

// MakePrivate marks a repo that holds its creator's own files, such as an agent's login.
func (e *Entry) MakePrivate() error {
	return mark(e.repo.record, func(record *catalog.Repo) (wanted, opposite *bool) { return &record.Private, &record.Shared }, errShared)
}

// MakeShared marks a repo that someone other than its creator is about to work in.
func (e *Entry) MakeShared() error {
	return mark(e.repo.record, func(record *catalog.Repo) (wanted, opposite *bool) { return &record.Shared, &record.Private }, errPrivate)
}

func mark(handle *catalog.Handle, flags func(*catalog.Repo) (wanted, opposite *bool), conflict error) error {
	if wanted, _ := flags(new(handle.Get())); *wanted {
		return nil
	}
	var refused error
	err := handle.Update(func(record *catalog.Repo) {
		wanted, opposite := flags(record)
		if *wanted = !*opposite; *opposite {
			refused = handle.Error(conflict)
		}
	})
	return errors.Join(err, refused)
}
