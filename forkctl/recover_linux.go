package forkctl

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/durable"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

// recoverAll recovers the repos side by side, so that a slow or broken one keeps
// no other from being served. It waits a while, so that the first caller finds them in order.
func (m *Manager) recoverAll(strays map[string][]string) {
	const patience = 10 * time.Second
	if err := durable.RemoveDrafts(filepath.Join(m.config.Root, egressDir), ""); err != nil {
		slog.Error("recover", "error", err)
	}
	repos := m.ListAll()
	inOrder := make(chan struct{}, len(repos))
	for _, r := range repos {
		r.turn <- struct{}{} // Taken now, so that no caller's operation comes first.
		ctx, cancel := r.untilInterrupted(context.Background())
		go func() {
			defer cancel()
			r.recover(ctx, strays[r.guid], func() { inOrder <- struct{}{} })
		}()
	}
	deadline := time.After(patience)
	for range repos {
		select {
		case <-inOrder:
		case <-deadline:
			return
		}
	}
}

// recover brings the repo from wherever the last daemon left it to a state that an
// operation could have ended in, and gives up its turn. What is slow comes after inOrder.
func (r *Repo) recover(ctx context.Context, strays []string, inOrder func()) {
	err := r.takeOver(context.WithoutCancel(ctx), strays)
	inOrder()
	isInUse := !r.gone.Load() && r.Record().Trashed.IsZero()
	if err == nil && isInUse {
		err = r.destroyIfUnfit(ctx, r.finishInterrupted(ctx, r.Record()))
	}
	<-r.turn
	for errors.Is(err, secretsfs.ErrLocked) && r.Record().Intent == catalog.Resetting {
		time.Sleep(time.Second) // Until someone gives the passphrase.
		err = r.operate(ctx, unattended(r.name), r.finishReset)
	}
	if err != nil && r.m.closing.Err() == nil {
		slog.Error("recover", "repo", r.name, "error", err)
		if isInUse {
			r.revive()
		}
	}
}

func (r *Repo) takeOver(ctx context.Context, strays []string) error {
	record := r.Record()
	if record.Intent.EndsInRemoval() {
		slog.Info("removing a repo that was left "+string(record.Intent), "repo", r.name)
		return r.destroy(ctx)
	}
	defer r.removeStrays(ctx, strays)
	if !record.Trashed.IsZero() {
		return nil
	}
	if err := r.openSocket(); err != nil {
		return err
	}
	if record.Intent == catalog.Resetting {
		return r.rewind(ctx, unattended(r.name))
	}
	return errors.Join(r.settleBarriers(), r.adopt())
}

// removeStrays removes the copies of this repo that a crash left unrecorded.
func (r *Repo) removeStrays(ctx context.Context, strays []string) {
	for _, image := range strays {
		if err := r.m.removeCopy(ctx, image); err != nil {
			slog.Error("remove a stray snapshot", "repo", r.name, "error", err)
		}
	}
}

func (r *Repo) adopt() error {
	cell, err := isolate.AdoptCell(r.cellSpec())
	if errors.Is(err, isolate.ErrNoCell) || err == nil && r.Record().Unprepared {
		return r.kill()
	} else if err != nil {
		return err
	}
	l, err := r.attend(cell)
	if err == nil && !cell.IsStopping() {
		r.catchUpSecrets()
		l.open()
	}
	return err
}

func (r *Repo) finishReset(ctx context.Context) error {
	if r.Record().Intent != catalog.Resetting {
		return nil
	}
	if err := r.rewind(context.WithoutCancel(ctx), unattended(r.name)); err != nil {
		return err
	}
	return r.finishInterrupted(ctx, r.Record())
}

func (r *Repo) finishInterrupted(ctx context.Context, record catalog.Repo) (err error) {
	job := unattended(r.name)
	// Its containers may still look as if they ran, and would then not be started again.
	if l := r.running(); l != nil && l.cell.IsStopping() {
		if err := r.stop(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	if record.Intent == catalog.Applying { // After a failure, the next start tries again.
		err := r.mount(ctx)
		if err == nil {
			err = r.resumeApply()
		}
		if err != nil {
			job.Warn(err.Error())
		}
	}
	switch {
	case record.Intent == catalog.Trashing:
		return r.moveToTrash(context.WithoutCancel(ctx))
	case record.Intent == catalog.Stopping:
		err = r.stop(context.WithoutCancel(ctx))
	case record.Intent == catalog.Starting:
		if err = r.up(ctx, job); r.m.closing.Err() != nil {
			return err
		}
	case r.running() != nil || r.mustRun():
		_, err = r.start(ctx, job)
	}
	if record.Intent != "" {
		err = errors.Join(err, r.intend(""))
	}
	return err
}
