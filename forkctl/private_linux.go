package forkctl

import (
	"errors"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

// A repo is private or shared, never both: whoever can write to it can have its agent run anything.
var (
	ErrShared  = fault.New(fault.Denied, "has been used by another user, so it cannot hold your login").Try("Work in a fork of your own, which --tag makes")
	ErrPrivate = fault.New(fault.Denied, "holds its creator's login").Try("Work in a fork of your own, which --tag makes")
)

// MakePrivate marks a repo that holds its creator's own files, such as an agent's login.
func (r *Repo) MakePrivate() error {
	return r.mark(func(record *catalog.Repo) (wanted, opposite *bool) { return &record.Private, &record.Shared }, ErrShared)
}

// MakeShared marks a repo that someone other than its creator is about to work in.
func (r *Repo) MakeShared() error {
	return r.mark(func(record *catalog.Repo) (wanted, opposite *bool) { return &record.Shared, &record.Private }, ErrPrivate)
}

func (r *Repo) mark(flags func(*catalog.Repo) (wanted, opposite *bool), conflict error) error {
	record := r.Record()
	if wanted, _ := flags(&record); *wanted {
		return nil
	}
	var refused error
	err := r.update(func(record *catalog.Repo) {
		wanted, opposite := flags(record)
		if *wanted = !*opposite; *opposite {
			refused = fault.InRepo(r.name, conflict)
		}
	})
	return errors.Join(err, refused)
}
