package forkctl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/fault"
)

// Trash returns the deleted repos, oldest first.
func (m *Manager) Trash() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(slices.Values(m.trash), func(a, b *Repo) int { return cmp.Compare(a.Record().TrashedAt(), b.Record().TrashedAt()) })
}

// FindInTrash returns the repo with that GUID, or the last one deleted of that name.
func (m *Manager) FindInTrash(nameOrGUID string) (*Repo, error) {
	for _, r := range slices.Backward(m.Trash()) {
		if r.name == nameOrGUID || r.guid == nameOrGUID {
			return r, nil
		}
	}
	return nil, fault.InRepo(nameOrGUID, fmt.Errorf("%w in the trash", ErrNotFound))
}

// ListAll returns the repos and the trash.
func (m *Manager) ListAll() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.everyRepo()
}

// everyRepo needs m.mu held.
func (m *Manager) everyRepo() []*Repo {
	return slices.AppendSeq(slices.Clone(m.trash), maps.Values(m.repos))
}

// retire ends this value's life: the repo is gone, or goes on as another value
// in or out of the trash. It needs the repo's turn, saving and m.mu held.
func (r *Repo) retire() {
	r.gone.Store(true)
	if r.m.repos[r.name] == r {
		delete(r.m.repos, r.name)
	}
	r.m.trash = slices.DeleteFunc(r.m.trash, func(other *Repo) bool { return other == r })
}

func (r *Repo) discard(ctx context.Context, job *Job) error {
	r.interrupt("its deletion")
	return r.operate(ctx, job, func(ctx context.Context) error {
		if r.Record().Intent != catalog.Trashing {
			if err := r.whole(); err != nil {
				return err
			}
		}
		if err := r.intend(catalog.Trashing); err != nil {
			return err
		}
		return job.step("move to the trash", func() error { return r.moveToTrash(context.WithoutCancel(ctx)) })
	})
}

// moveToTrash frees the name. Image, checkpoints, keys and secrets stay where they are.
func (r *Repo) moveToTrash(ctx context.Context) error {
	r.closeSocket()
	r.m.pool.DropBallastIfFull()
	if err := r.stop(ctx); err != nil {
		return err
	}
	if err := r.unmount(ctx); err != nil {
		return err
	}
	_, err := r.become(func(record *catalog.Repo) {
		record.Intent, record.Trashed, record.TrashedStamp = "", time.Now().UTC(), r.m.catalog.Now()
	})
	return err
}

// Undelete brings a repo back from the trash, stopped, under its own name or
// another. A fork gets a new lease of ttl.
func (r *Repo) Undelete(ctx context.Context, job *Job, name string, ttl time.Duration) (restored *Repo, err error) {
	if name == "" {
		name = r.name
	} else if !namePart.MatchString(name) {
		return nil, fmt.Errorf("%q %w", name, ErrBadName)
	} else if parent := r.Record().Parent; parent != "" {
		name = parent + ":" + name // Policy follows the name.
	}
	err = r.operate(ctx, job, func(context.Context) error {
		if err := r.whole(); err != nil {
			return err
		}
		release, err := r.reserve(name)
		if err != nil {
			return err
		}
		defer release()
		restored, err = r.become(func(record *catalog.Repo) {
			record.Name, record.Trashed, record.TrashedStamp = name, time.Time{}, 0
			if !record.Kind.IsGrand() {
				record.SetExpiry(expiryAfter(ttl), r.m.catalog.Now())
			} else if record.Wish == catalog.WishUp {
				record.Wish = catalog.WishRestored
			}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return restored, restored.operate(ctx, job, func(context.Context) error { return restored.openSocket() })
}

// reserve holds a name for a repo in the trash, so that m.mu need not be held while its record is written.
func (r *Repo) reserve(name string) (release func(), _ error) {
	m := r.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.admits(name, r.Record().Kind); err != nil {
		return nil, err
	}
	m.returning[name] = r
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.returning, name)
	}, nil
}

// become replaces r with a new value, so that whoever still holds r, judged as
// it was, can do nothing more with it.
func (r *Repo) become(edit func(*catalog.Repo)) (*Repo, error) {
	r.history.Lock()
	defer r.history.Unlock()
	r.saving.Lock()
	defer r.saving.Unlock()
	record := r.Record()
	edit(&record)
	if err := r.m.catalog.Put(record); err != nil {
		return nil, err
	}
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	r.retire()
	return r.m.enlist(record), nil
}

// enlist needs m.mu held, or m not yet shared.
func (m *Manager) enlist(record catalog.Repo) *Repo {
	r := newRepo(m, record)
	if record.Trashed.IsZero() {
		m.repos[r.name] = r
	} else {
		m.trash = append(m.trash, r)
	}
	return r
}
