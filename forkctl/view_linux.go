package forkctl

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/backup"
	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/review"
)

// view is a checkpoint, mounted for reading.
type view struct {
	working, data review.Tree
	inventory     dataroot.Inventory
}

// whileViewing is operate for work that only needs checkpoints.
func (r *Repo) whileViewing(ctx context.Context, job *Job, work func(context.Context) error) error {
	ctx, cancel := r.untilInterrupted(ctx)
	defer cancel()
	if err := r.await(ctx, job, r.viewing); err != nil {
		return err
	}
	defer func() { <-r.viewing }()
	if err := cmp.Or(context.Cause(r.m.closing), r.whole()); err != nil {
		return err
	}
	return withCause(ctx, work(ctx))
}

// awaitViews is for a repo that is being deleted or a Manager that closes, so that no new view begins.
func (r *Repo) awaitViews() {
	r.viewing <- struct{}{}
	<-r.viewing
}

// withClone mounts a clone of the repo's image or of a checkpoint's, since a
// mount replays the journal. After a crash the clone is a stray.
func (r *Repo) withClone(ctx context.Context, source string, use func(at string) error) (retErr error) {
	image := r.guid + ".view-" + randomID()
	at := r.m.viewDir(image)
	defer func() { retErr = errors.Join(retErr, r.m.removeCopy(context.WithoutCancel(ctx), image)) }()
	r.history.RLock()
	err := r.cloneImage(ctx, source, image)
	r.history.RUnlock()
	if err != nil {
		return err
	}
	if err := r.withKey(func(key []byte) error { return r.m.pool.Mount(ctx, image, at, key) }); err != nil {
		return err
	}
	const inert = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("", at, "", unix.MS_REMOUNT|unix.MS_BIND|inert, ""); err != nil {
		return os.NewSyscallError("mount read-only", err)
	}
	return use(at)
}

// withView needs viewing held.
func (r *Repo) withView(ctx context.Context, checkpoint catalog.Checkpoint, use func(view) error) error {
	return r.withClone(ctx, r.imageOf(checkpoint), func(at string) error { return viewAt(at, use) })
}

func viewAt(at string, use func(view) error) (err error) {
	var v view
	if v.working, err = review.OpenTree(filepath.Join(at, workingDir)); err != nil {
		return err
	}
	defer v.working.Close()
	if v.data, err = review.OpenTree(filepath.Join(at, dataDir)); err != nil {
		return err
	}
	defer v.data.Close()
	if v.inventory, err = inventoryAt(v.data.Name()); err != nil {
		return err
	}
	return use(v)
}

func inventoryAt(dir string) (dataroot.Inventory, error) {
	root, err := dataroot.Open(dir)
	if err != nil {
		return dataroot.Inventory{}, err
	}
	defer root.Close()
	return root.Inventory()
}

func (m *Manager) viewDir(image string) string { return filepath.Join(m.config.Root, mountsDir, image) }

// unmountView does nothing for an image that is no view.
func (m *Manager) unmountView(ctx context.Context, image string) error {
	at := m.viewDir(image)
	if _, err := os.Lstat(at); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := backup.UnmountGrants(at); err != nil {
		return err
	}
	if err := m.pool.Unmount(ctx, image, at); err != nil {
		return err
	}
	return os.Remove(at)
}
