package forkctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"bulkhead/forkctl/dataroot"
	"bulkhead/isolate"
	"bulkhead/isolate/network"
)

const (
	dockerdStartLimit = 10 * time.Minute
	// dockerd gives each container its own grace period; this only ends a dockerd that hangs.
	grandStopLimit = 15 * time.Minute
	forkStopLimit  = time.Minute
)

func (r *Repo) cellSpec() isolate.CellSpec {
	record := r.Record()
	hostname := strings.NewReplacer(":", "-", "_", "-", ".", "-").Replace(r.name)
	spec := isolate.CellSpec{
		ID: r.guid, Slot: record.NetworkID, Hostname: hostname[:min(len(hostname), 63)],
		Program: r.m.config.CellProgram, StateDir: r.cellDir(),
		DataDir: r.inImage(dataDir), WorkingDir: r.inImage(workingDir), HomeDir: r.inImage(homeDir), LogFile: r.inImage(dockerdLog),
		Grants: record.Grants, Withheld: record.Withheld,
	}
	if link, isGrand := r.link(); isGrand {
		spec.ResolvConf, spec.Docker, spec.HostAddress = network.HostResolver(), r.m.config.Docker, link.Host()
	} else {
		spec.ResolvConf, spec.Docker = network.GatewayResolver(), r.m.config.Docker.Offline()
		spec.Limits = &r.m.config.Forks.Limits
		spec.Authority = r.authorityPEM()
	}
	return spec
}

// link returns a grand's link to the host. Other repos have none.
func (r *Repo) link() (network.Link, bool) {
	record := r.Record()
	return network.Link{Subnet: r.m.config.Subnet, Slot: record.NetworkID}, record.Kind.IsGrand()
}

func (r *Repo) wire(namespace *os.File) error {
	if err := network.Prepare(namespace, r.Record().LineageID); err != nil {
		return err
	}
	if link, has := r.link(); has {
		return link.Connect(namespace)
	}
	return r.routeToGateway(namespace)
}

// running returns the repo's cell, or nil.
func (r *Repo) running() *live {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live == nil || r.live.ctx.Err() != nil {
		return nil
	}
	return r.live
}

// boot returns the repo's cell with dockerd answering. A cell that it starts
// runs no container yet, and is gone again after an error.
func (r *Repo) boot(ctx context.Context, job *Job) (l *live, err error) {
	// dockerd gives containerd 15 seconds, which a fork's share of a busy host can miss.
	for range 3 {
		if l, err = r.bootOnce(ctx, job); err == nil || !strings.Contains(err.Error(), "timeout waiting for containerd") {
			break
		}
	}
	return l, err
}

func (r *Repo) bootOnce(ctx context.Context, job *Job) (l *live, err error) {
	if l := r.running(); l != nil {
		return l, nil
	}
	if err := job.step("mount", func() error { return r.readyImage(ctx) }); err != nil {
		return nil, err
	}
	err = job.step("start Docker", func() error {
		cell, err := isolate.StartCell(r.cellSpec(), r.wire)
		if err == nil {
			l, err = r.attend(cell)
		}
		if err == nil {
			err = r.deliverSecrets(cell)
		}
		if err == nil {
			err = r.waitForDockerd(ctx, l)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, r.kill())
	}
	return l, nil
}

func (r *Repo) readyImage(ctx context.Context) error {
	if err := r.kill(); err != nil { // What a cell that died has left.
		return err
	}
	if err := r.mount(ctx); err != nil {
		return err
	}
	if err := r.settleBarriers(); err != nil {
		return err
	}
	if err := r.resumeApply(); err != nil {
		return err
	}
	if r.Record().Unprepared {
		if err := errors.Join(r.scrub(), r.scrubImage(ctx, nil)); err != nil {
			return err
		}
	}
	if err := r.rememberRunning(); err != nil {
		return err
	}
	return r.withDataRoot((*dataroot.DataRoot).HoldRestarts)
}

// waitForDockerd needs no polling: its socket listens already, and the request
// waits there until dockerd serves or dies.
func (r *Repo) waitForDockerd(ctx context.Context, l *live) error {
	err := l.stack.Negotiate(ctx, dockerdStartLimit)
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var last lastLine
	if log, err := os.Open(r.inImage(dockerdLog)); err == nil {
		_, _ = io.Copy(&last, io.LimitReader(log, 16<<20)) // Whatever can be read will do.
		log.Close()
	}
	if last.String() == "" {
		return fmt.Errorf("dockerd did not start: %w", err)
	}
	return fmt.Errorf("dockerd did not start: %s", &last)
}

// stop ends the cell in good order, and remembers which containers ran.
func (r *Repo) stop(ctx context.Context) error {
	l := r.running()
	if l == nil {
		return r.kill()
	}
	ctx, cancel := context.WithTimeout(ctx, r.stopLimit())
	defer cancel()
	remembered := r.rememberRunning()
	if !r.Record().Kind.IsGrand() {
		remembered = nil // Nothing that a fork has written may keep it from being stopped.
	}
	r.dismiss()
	defer r.shedJournal()
	return errors.Join(remembered, l.cell.Stop(ctx), r.kill())
}

func (r *Repo) stopLimit() time.Duration {
	if r.Record().Kind.IsGrand() {
		return grandStopLimit
	}
	return forkStopLimit
}

// kill ends the cell at once, and clears what it or a dead one left.
func (r *Repo) kill() error {
	r.dismiss()
	if err := isolate.Clear(r.cellDir()); err != nil {
		return err
	}
	if link, has := r.link(); has {
		return link.Disconnect()
	}
	return nil
}
