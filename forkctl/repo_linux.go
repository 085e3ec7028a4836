package forkctl

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"bulkhead/forkctl/activity"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/image"
	"bulkhead/forkctl/prepare"
	"bulkhead/forkctl/running"
	"bulkhead/isolate"
)

// Repo is one repo. It stays the same one if its name is later given to another.
//
// Its locks are taken in this order: opLock, the history's, the image's, the record's.
type Repo struct {
	Cell        *running.Supervisor
	Checkpoints *checkpoint.History
	Preparer    *prepare.Preparer
	Docker      DockerSocket
	Entry       Entry
	Grants      Grants
	Transfer    Transfer
	Secrets     Secrets
	Egress      Egress
	Review      Review
	Backups     Backups
	Mirror      Mirror

	m        *Manager
	record   *catalog.Handle
	image    *image.Image
	activity activity.Tracker
	tidying  atomic.Bool

	// opLock is held by the one operation under way, and guards the two fields below.
	opLock   chan struct{}
	building bool
	// destroyedBy is why a fork was destroyed, for the operations that were waiting for it.
	destroyedBy error
	// ops is cancelled to interrupt the operations that run or wait, and then replaced.
	ops atomic.Pointer[opsContext]

	// retrying runs one retry at a time, and so guards the two fields of its back-off.
	retrying  rerun
	failures  int
	lastRetry time.Time
}

type opsContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

func newOpsContext() *opsContext {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &opsContext{ctx, cancel}
}

func newRepo(m *Manager, record catalog.Repo) *Repo {
	r := &Repo{m: m, record: m.catalog.Handle(record), opLock: make(chan struct{}, 1)}
	r.ops.Store(newOpsContext())
	r.image = m.images.Of(r.record)
	r.Checkpoints = checkpoint.New(r.record, r.image, m.config.Gatekeeper.Audit)
	r.Preparer = prepare.New(r.record, r.image, r.Checkpoints, r.ancestors)
	r.Cell = m.cells.Supervise(r.record, r.image, running.Owner{ServeDocker: r.Docker.serve, AdmitToPort: r.Entry.admitToPort, CellDied: r.retryLater})
	r.Docker.repo, r.Secrets.repo, r.Egress.repo, r.Backups.repo, r.Mirror.repo = r, r, r, r, r
	r.Entry.repo, r.Grants.repo, r.Transfer.repo = r, r, r
	r.Review.repo, r.Review.lock = r, make(chan struct{}, 1)
	return r
}

// Name returns the repo's name.
func (r *Repo) Name() string { return r.record.Name }

// Record returns what the catalog says of the repo. Its slices and maps are shared, and never changed in place.
func (r *Repo) Record() catalog.Repo { return r.record.Get() }

// Parent returns the very repo that this one was forked from, whatever its name is now.
func (r *Repo) Parent() (*Repo, error) {
	if parent := r.m.byGUID(r.Record().ParentGUID); parent != nil && parent.Record().Trashed.IsZero() {
		return parent, nil
	}
	return nil, r.record.Error(errNoParent)
}

// ancestors lists the parent, its parent and so on, including those in the trash.
func (r *Repo) ancestors() (all []catalog.Repo) {
	for parent := r.m.byGUID(r.Record().ParentGUID); parent != nil && len(all) < isolate.MaxSlot; parent = r.m.byGUID(parent.Record().ParentGUID) {
		all = append(all, parent.Record())
	}
	return all
}

// operate runs work as the one operation on a usable repo. The context that work gets
// also ends when the Manager closes, or at interrupt.
func (r *Repo) operate(ctx context.Context, job *Job, work func(context.Context) error) error {
	return r.operateEvenIfBusy(ctx, job, func(ctx context.Context) error {
		if err := r.record.CheckUsable(); err != nil {
			return err
		}
		return work(ctx)
	})
}

// operateEvenIfBusy is operate for work that can finish a failed reset or deletion.
// Whatever work leaves short of the desired state is finished in the background.
func (r *Repo) operateEvenIfBusy(ctx context.Context, job *Job, work func(context.Context) error) error {
	return r.withLock(ctx, job, r.opLock, func(ctx context.Context) error {
		if r.record.IsRetired() {
			return cmp.Or(r.destroyedBy, r.record.Error(catalog.ErrNotFound))
		}
		defer r.retryIfUnsettled()
		return work(ctx)
	})
}

// withLock runs work with a lock that a cancelled caller stops waiting for.
func (r *Repo) withLock(ctx context.Context, job *Job, lock chan struct{}, work func(context.Context) error) error {
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	select {
	case lock <- struct{}{}:
	default:
		job.Progress("wait for another operation on " + r.Name())
		select {
		case lock <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer func() { <-lock }()
	if r.m.closing.Err() != nil {
		return ErrShuttingDown
	}
	return withCause(ctx, work(ctx))
}

func (r *Repo) untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ops := r.ops.Load()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(ops.Context, func() { cancel(context.Cause(ops)) })
	stopClosing := context.AfterFunc(r.m.closing, func() { cancel(ErrShuttingDown) })
	return ctx, func() { stop(); stopClosing(); cancel(nil) }
}

// interrupt makes the operations that run or wait undo themselves. Those that
// stop a repo begin with it, so that no hook can hold them off.
func (r *Repo) interrupt(by string) {
	r.ops.Swap(newOpsContext()).cancel(r.record.Error(fmt.Errorf("%w by %s", ErrInterrupted, by)))
}

// unmount first ends the backup and the scan, which would keep the image mounted.
func (r *Repo) unmount(ctx context.Context) error {
	r.Backups.cancel()
	defer r.Preparer.Scans.Pause()()
	return r.image.Unmount(ctx)
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
