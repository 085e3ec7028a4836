package catalog

import (
	"errors"
	"sync"
	"sync/atomic"

	"bulkhead/internal/fault"
)

// Errors about a repo's existence and availability.
var (
	ErrNotFound = fault.New(fault.NotFound, "does not exist").Try("See which repos there are", "bulkhead", "repo", "list")
	ErrBusy     = fault.New(fault.Busy, "is busy").Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", fault.Repo)
)

// Handle holds one repo's current record, and serializes changes to it.
//
// It is retired when the repo is removed, or moves into or out of the trash. A retired Handle refuses
// every change, so a caller who was authorized for the old repo can do nothing to the new one.
type Handle struct {
	Name, GUID string

	catalog *Catalog
	current atomic.Pointer[Repo]
	retired atomic.Bool
	writing sync.Mutex
}

// Handle stores nothing; the first Update does.
func (c *Catalog) Handle(record Repo) *Handle {
	h := &Handle{Name: record.Name, GUID: record.GUID, catalog: c}
	h.current.Store(&record)
	return h
}

// Get returns the record. Its slices and maps are shared, and never changed in place.
func (h *Handle) Get() Repo { return *h.current.Load() }

// IsGrand reports whether the repo is production.
func (h *Handle) IsGrand() bool { return h.current.Load().Kind.IsGrand() }

// IsRetired reports whether the Handle no longer stands for a repo.
func (h *Handle) IsRetired() bool { return h.retired.Load() }

// Now reads the catalog's clock.
func (h *Handle) Now() Stamp { return h.catalog.Now() }

// Error returns err as an error about this repo.
func (h *Handle) Error(err error) error { return fault.InRepo(h.Name, err) }

// CheckUsable refuses a repo that is gone, or is being created, reset or deleted.
func (h *Handle) CheckUsable() error {
	switch {
	case h.IsRetired():
		return h.Error(ErrNotFound)
	case h.Get().Intent.IsExclusive():
		return h.Error(ErrBusy)
	}
	return nil
}

// Update changes the record, on disk first.
func (h *Handle) Update(edit func(*Repo)) error {
	return h.write(func(record *Repo) error {
		edit(record)
		return h.catalog.Put(*record)
	})
}

// SetIntent stores the operation that is about to begin, or "" when it has ended.
func (h *Handle) SetIntent(intent Intent) error {
	return h.Update(func(record *Repo) { record.Intent = intent })
}

// Stage changes the record in memory only. The next Update stores the change.
func (h *Handle) Stage(edit func(*Repo)) error {
	return h.write(func(record *Repo) error {
		edit(record)
		return nil
	})
}

// Force is Update for a change that must hold in memory even if the disk is full.
func (h *Handle) Force(edit func(*Repo)) error { return errors.Join(h.Stage(edit), h.Update(edit)) }

// Remove deletes the record, and retires the Handle.
func (h *Handle) Remove() error {
	return h.write(func(*Repo) error {
		err := h.catalog.Delete(h.GUID)
		h.retired.Store(err == nil)
		return err
	})
}

// Replace stores a changed record for a new Handle, and retires this one.
func (h *Handle) Replace(edit func(*Repo)) (next Repo, err error) {
	err = h.write(func(record *Repo) error {
		next = *record
		edit(&next)
		err := h.catalog.Put(next)
		h.retired.Store(err == nil)
		return err
	})
	return next, err
}

// Mend updates the pool's copy of the record, if a full pool kept it behind.
func (h *Handle) Mend() {
	_ = h.write(func(*Repo) error { // A retired Handle has no copy.
		h.catalog.Mend(h.GUID)
		return nil
	})
}

func (h *Handle) write(change func(*Repo) error) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.IsRetired() {
		return h.Error(ErrNotFound)
	}
	record := h.Get()
	if err := change(&record); err != nil {
		return err
	}
	h.current.Store(&record)
	return nil
}
