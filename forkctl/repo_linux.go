package forkctl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"bulkhead/forkctl/activity"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/scrub"
	"bulkhead/internal/fault"
)

// Folders under Config.Root and Config.RunDir.
const (
	mountsDir  = "mounts"
	cellsDir   = "cells"
	socketsDir = "docker"
)

// Repo is one repo. It stays the same one if its name is later given to another.
type Repo struct {
	m          *Manager
	name, guid string

	// turn is held by the one operation under way, and guards socket.
	turn   chan struct{}
	socket io.Closer
	// unfit, also guarded by turn, is why a fork was destroyed, for those who were waiting for it.
	unfit error
	// gone is set, with saving held, once this value no longer stands for a repo.
	gone    atomic.Bool
	tidying atomic.Bool
	// backingUp is the backup under way, which does not hold the turn.
	backingUp atomic.Pointer[backupRun]

	// viewing is held while checkpoints are mounted. It is apart from turn, so
	// that a fork's hooks cannot hold off its review.
	viewing chan struct{}

	// history orders changes to the checkpoints, which do not wait for the
	// repo's turn: its hooks cause them. It is taken before image.
	history sync.RWMutex

	// image is shared by clones, which do not wait for their parent's turn, and
	// held alone to mount, unmount and remove.
	image sync.RWMutex

	// crashes counts the cell's recent ends, for the back-off of the one reviver.
	crashes atomic.Int32
	reviver rerun

	scans scrub.Cache

	activity activity.Tracker
	// tearingDown is set from a destroying call until the repo is next used.
	tearingDown atomic.Bool
	// held caches what one snapshot holds beyond another.
	held atomic.Pointer[map[[2]string]int64]

	// saving orders writes of the record, so that mu is never held across one.
	saving sync.Mutex
	mu     sync.Mutex
	record catalog.Repo
	live   *live
	// era ends the operations that began in it.
	era    context.Context
	endEra context.CancelCauseFunc
}

func newRepo(m *Manager, record catalog.Repo) *Repo {
	r := &Repo{m: m, name: record.Name, guid: record.GUID, record: record, turn: make(chan struct{}, 1), viewing: make(chan struct{}, 1)}
	r.era, r.endEra = context.WithCancelCause(context.Background())
	return r
}

// Name returns the repo's name.
func (r *Repo) Name() string { return r.name }

// Record returns what the catalog says of the repo. Its slices and maps are
// shared, and never changed in place.
func (r *Repo) Record() catalog.Repo {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

// Socket returns the path of the repo's Docker socket. It holds part of the
// GUID, so that a stale DOCKER_HOST never leads to another repo.
func (r *Repo) Socket() string {
	return filepath.Join(r.m.config.RunDir, socketsDir, r.shortID()+".sock")
}

func (r *Repo) shortID() string { return shortID(r.guid) }

func shortID(guid string) string { return strings.ReplaceAll(guid, "-", "")[:12] }

func (r *Repo) cellDir() string { return r.m.cellDir(r.guid) }

func (m *Manager) cellDir(guid string) string {
	return filepath.Join(m.config.RunDir, cellsDir, shortID(guid))
}

// update changes the record, on disk first.
func (r *Repo) update(edit func(*catalog.Repo)) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.gone.Load() {
		return fault.InRepo(r.name, ErrNotFound)
	}
	record := r.Record()
	edit(&record)
	if err := r.m.catalog.Put(record); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record = record
	return nil
}

// mendRecord brings the pool's copy of the record up to date, if a full pool kept it behind.
func (r *Repo) mendRecord() {
	r.saving.Lock()
	defer r.saving.Unlock()
	if !r.gone.Load() {
		r.m.catalog.Mend(r.guid)
	}
}

func (r *Repo) intend(intent catalog.Intent) error {
	return r.update(func(record *catalog.Repo) { record.Intent = intent })
}

// operate runs work when it is the repo's turn. The context that work gets
// also ends when the Manager closes, or at interrupt.
func (r *Repo) operate(ctx context.Context, job *Job, work func(context.Context) error) error {
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	if err := r.await(ctx, job, r.turn); err != nil {
		return err
	}
	defer func() { <-r.turn }()
	if r.m.closing.Err() != nil {
		return ErrShuttingDown
	}
	if r.gone.Load() {
		return cmp.Or[error](r.unfit, fault.InRepo(r.name, ErrNotFound))
	}
	return r.destroyIfUnfit(ctx, withCause(ctx, work(ctx)))
}

func (r *Repo) await(ctx context.Context, job *Job, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	default:
	}
	job.Progress("wait for another operation on " + r.name)
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *Repo) untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	r.mu.Lock()
	era := r.era
	r.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(era, func() { cancel(context.Cause(era)) })
	stopClosing := context.AfterFunc(r.m.closing, func() { cancel(ErrShuttingDown) })
	return ctx, func() { stop(); stopClosing(); cancel(nil) }
}

// interrupt makes the operations that run or wait undo themselves. Those that
// stop a repo begin with it, so that no hook can hold them off.
func (r *Repo) interrupt(by string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endEra(fault.InRepo(r.name, fmt.Errorf("%w by %s", ErrInterrupted, by)))
	r.era, r.endEra = context.WithCancelCause(context.Background())
}

// whole refuses a repo that is half made, half reset or half deleted.
func (r *Repo) whole() error {
	if r.gone.Load() {
		return fault.InRepo(r.name, ErrNotFound)
	}
	switch r.Record().Intent {
	case catalog.Creating, catalog.Forking, catalog.Resetting, catalog.Trashing, catalog.Deleting:
		return fault.InRepo(r.name, ErrBusy)
	default:
		return nil
	}
}
