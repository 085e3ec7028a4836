package forkctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/ownership"
	"bulkhead/internal/fault"
	"bulkhead/isolate"
)

// Find returns the repo of that name.
func (m *Manager) Find(name string) (*Repo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if repo, ok := m.repos[name]; ok {
		return repo, nil
	}
	return nil, fault.InRepo(name, catalog.ErrNotFound)
}

// FindInTrash returns the repo with that GUID, or the last one deleted of that name.
func (m *Manager) FindInTrash(nameOrGUID string) (*Repo, error) {
	for _, r := range slices.Backward(m.Trash()) {
		if r.Name() == nameOrGUID || r.record.GUID == nameOrGUID {
			return r, nil
		}
	}
	return nil, fault.InRepo(nameOrGUID, fmt.Errorf("%w in the trash", catalog.ErrNotFound))
}

// byGUID also looks in the trash. It returns nil if there is no such repo.
func (m *Manager) byGUID(guid string) *Repo {
	all := m.ListAll()
	if i := slices.IndexFunc(all, func(r *Repo) bool { return r.record.GUID == guid }); i >= 0 {
		return all[i]
	}
	return nil
}

// List returns every repo, by name.
func (m *Manager) List() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.repos), func(a, b *Repo) int { return cmp.Compare(a.Name(), b.Name()) })
}

// Trash returns the deleted repos, oldest first.
func (m *Manager) Trash() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(slices.Values(m.trash), func(a, b *Repo) int { return cmp.Compare(a.Record().TrashedAt(), b.Record().TrashedAt()) })
}

// ListAll returns the repos and the trash.
func (m *Manager) ListAll() []*Repo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.AppendSeq(slices.Clone(m.trash), maps.Values(m.repos))
}

// replace takes old off the lists and puts next on them, in one step. Either may be nil.
func (m *Manager) replace(old, next *Repo) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old != nil && m.repos[old.Name()] == old {
		delete(m.repos, old.Name())
	}
	m.trash = slices.DeleteFunc(m.trash, func(other *Repo) bool { return other == old })
	if next != nil && next.Record().Trashed.IsZero() {
		m.repos[next.Name()] = next
	} else if next != nil {
		m.trash = append(m.trash, next)
	}
}

// register takes the name and a network id, and returns the new repo with its opLock held.
func (m *Manager) register(record catalog.Repo) (*Repo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := cmp.Or(context.Cause(m.closing), m.checkPlaceFor(record.Name, record.Kind)); err != nil {
		return nil, err
	}
	used := map[int]bool{}
	for _, other := range slices.AppendSeq(slices.Clone(m.trash), maps.Values(m.repos)) {
		used[other.Record().NetworkID] = true
	}
	for record.NetworkID = 1; used[record.NetworkID]; record.NetworkID++ {
		if record.NetworkID == isolate.MaxSlot {
			return nil, errTooManyRepos
		}
	}
	record.LineageID = cmp.Or(record.LineageID, record.NetworkID)
	r := newRepo(m, record)
	r.opLock <- struct{}{}
	m.repos[record.Name] = r
	return r, nil
}

// reserve holds a name for a repo in the trash, so that m.mu need not be held while its record is written.
func (m *Manager) reserve(name string, r *Repo) (release func(), _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkPlaceFor(name, r.Record().Kind); err != nil {
		return nil, err
	}
	m.returning[name] = r
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.returning, name)
	}, nil
}

// checkPlaceFor refuses a name that is taken, and a fork too many. It needs m.mu held.
func (m *Manager) checkPlaceFor(name string, kind catalog.Kind) error {
	if m.repos[name] != nil || m.returning[name] != nil {
		return fault.InRepo(name, ErrExists)
	}
	forks := 0
	for _, r := range slices.AppendSeq(slices.Collect(maps.Values(m.repos)), maps.Values(m.returning)) {
		if !r.record.IsGrand() && !r.record.IsRetired() {
			forks++
		}
	}
	if !kind.IsGrand() && forks >= m.config.Forks.Count {
		return fmt.Errorf("%w (%d)", errTooManyForks, m.config.Forks.Count)
	}
	return nil
}

// createRepo registers a new repo and runs build on it. If that fails, or the process dies first, the repo is destroyed.
func (m *Manager) createRepo(ctx context.Context, job *Job, record catalog.Repo, build func(context.Context, *Repo) error) (created *Repo, _ error) {
	err := m.withNewRepo(ctx, job, record, func(ctx context.Context, r *Repo) error {
		err := inOrder(
			func() error { return build(ctx, r) },
			func() error { return context.Cause(ctx) },
			r.Docker.open,
			func() error { return r.record.SetIntent("") },
		)
		if err != nil {
			job.Progress("undo")
			return err
		}
		created = r
		return nil
	})
	return created, err
}

// withNewRepo runs use on a new repo that nobody else can enter. It then destroys the repo,
// unless use has cleared the record's intent, which is Creating or Forking.
func (m *Manager) withNewRepo(ctx context.Context, job *Job, record catalog.Repo, use func(context.Context, *Repo) error) error {
	record.GUID, record.Created, record.CreatedBy = uuid.NewString(), time.Now().UTC(), job.Caller.UID
	if !record.Kind.IsGrand() {
		record.Ownership = &ownership.Ownership{Key: job.Key}
	}
	record.SetExpiry(record.Expires, m.catalog.Now())
	r, err := m.register(record)
	if err != nil {
		return err
	}
	defer func() { <-r.opLock }()
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	r.building = true
	if !record.Kind.IsGrand() {
		m.makeRoomForForks(ctx)
	}
	err = inOrder(
		func() error { return m.pool.EnsureHeadroom(ctx) },
		func() error { return r.record.SetIntent(record.Intent) },
		func() error { return use(ctx, r) },
	)
	if err != nil && r.image.HasFailed() {
		err = m.pool.BlameIfFull(err)
	}
	if r.building = false; r.Record().Intent.EndsInRemoval() {
		err = errors.Join(err, r.destroy(context.WithoutCancel(ctx)))
	}
	r.retryIfUnsettled()
	return err
}
