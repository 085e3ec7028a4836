package running

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/image"
	"bulkhead/isolate"
	"bulkhead/isolate/dataroot"
)

const (
	dockerdStartLimit = 10 * time.Minute
	// dockerd gives each container its own grace period; this only ends a dockerd that hangs.
	grandStopLimit = 15 * time.Minute
	forkStopLimit  = time.Minute
	// maxResumed bounds what a repo can add to its record. No bridge takes half as many containers.
	maxResumed = 2500
)

// Start starts a cell on the mounted image and waits until its dockerd answers. The cell
// is closed and runs no container. After an error it is gone again.
func (s *Supervisor) Start(ctx context.Context) (err error) {
	// dockerd gives containerd 15 seconds, which a fork's share of a busy host can miss.
	for range 3 {
		if err = s.startOnce(ctx); err == nil {
			break
		}
		if err = errors.Join(err, s.Kill()); !strings.Contains(err.Error(), "timeout waiting for containerd") {
			break
		}
	}
	return err
}

func (s *Supervisor) startOnce(ctx context.Context) error {
	if err := s.rememberRunning(); err != nil {
		return err
	}
	if err := s.image.WithDataRoot((*dataroot.DataRoot).HoldRestarts); err != nil {
		return err
	}
	process, err := isolate.StartCell(s.spec(), s.connectNetwork)
	if err != nil {
		return err
	}
	c, err := s.attach(process)
	if err != nil {
		return err
	}
	if err := c.deliverSecrets(); err != nil { // Before any container can start.
		return err
	}
	// This needs no polling: dockerd's socket listens already, and the request waits there until it serves or dies.
	if err = c.Docker.Negotiate(ctx, dockerdStartLimit); err == nil || ctx.Err() != nil {
		if err := c.ReachHost(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("reach the host's loopback", "repo", s.record.Name, "error", err)
		}
		return context.Cause(ctx)
	}
	var last tail
	if log, err := os.Open(s.image.Path(image.DockerdLog)); err == nil {
		_, _ = io.Copy(&last, io.LimitReader(log, 16<<20)) // Whatever can be read will do.
		log.Close()
	}
	return fmt.Errorf("dockerd did not start: %s", cmp.Or(last.lastLine(), err.Error()))
}

// Adopt takes over the cell that an earlier daemon left, if there is one. That of an unprepared fork is killed.
func (s *Supervisor) Adopt() error {
	process, err := isolate.AdoptCell(s.spec())
	if errors.Is(err, isolate.ErrNoCell) || err == nil && s.record.Get().Unprepared {
		return s.Kill()
	} else if err != nil {
		return err
	}
	c, err := s.attach(process)
	if err != nil || process.IsStopping() {
		return err
	}
	// That daemon may have died between storing a change and delivering it.
	if err := s.RedeliverSecrets(); err != nil {
		slog.Warn("the cell keeps the secrets that it has", "repo", s.record.Name, "error", err)
	}
	c.Open()
	return nil
}

// Stop ends the cell gracefully, and stores which containers ran.
func (s *Supervisor) Stop(ctx context.Context) error {
	c := s.Running()
	if c == nil {
		return s.Kill()
	}
	ctx, cancel := context.WithTimeout(ctx, s.StopLimit())
	defer cancel()
	remembered := s.rememberRunning()
	if !s.record.IsGrand() {
		remembered = nil // Nothing that a fork has written may keep it from being stopped.
		defer s.image.EmptyJournal()
	}
	s.Detach()
	return errors.Join(remembered, c.process.Stop(ctx), s.Kill())
}

// StopLimit is how long the repo's containers may take to stop.
func (s *Supervisor) StopLimit() time.Duration {
	if s.record.IsGrand() {
		return grandStopLimit
	}
	return forkStopLimit
}

// Kill ends the cell at once, and clears what it or a dead one left.
func (s *Supervisor) Kill() error {
	s.Detach()
	if err := isolate.Clear(s.host.CellDir(s.record.GUID)); err != nil {
		return err
	}
	if link, has := s.link(); has {
		return link.Disconnect()
	}
	return nil
}

// rememberRunning adds the containers that run, or ran when dockerd died, to
// those to resume. The next dockerd forgets that they did.
func (s *Supervisor) rememberRunning() error {
	found, err := image.FromDataRoot(s.image.Path(""), (*dataroot.DataRoot).Running)
	if err != nil || len(found) == 0 {
		return err
	}
	known := map[string]bool{}
	var containers []catalog.Container
	for _, c := range found {
		known[c.ID], containers = true, append(containers, catalog.Container(c))
	}
	return s.record.Update(func(record *catalog.Repo) {
		for _, c := range record.Resume {
			if !known[c.ID] {
				containers = append(containers, c)
			}
		}
		record.Resume = containers[:min(len(containers), maxResumed)]
	})
}
