package stack

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

const (
	defaultCheckInterval = 30 * time.Second
	firstProbeDelay      = 50 * time.Millisecond
	// signalled is added to a signal's number to make an exit code.
	signalled = 128
)

type healthCheck struct {
	command               []string
	interval, startPeriod time.Duration
}

func (c healthCheck) exists() bool { return len(c.command) > 0 }

// mayRunEarly is false for a check such as `probe || kill 1`, which relies on Docker's interval.
func (c healthCheck) mayRunEarly() bool {
	return c.exists() && !strings.Contains(strings.Join(c.command, " "), "kill")
}

// healthCheckOf returns none for a container that cannot be inspected, whose start will say why.
func (s *Stack) healthCheckOf(ctx context.Context, id string) healthCheck {
	c, known := s.inspect(ctx, id)
	config := c.Config
	if !known || config.Healthcheck == nil || len(config.Healthcheck.Test) < 2 {
		return healthCheck{}
	}
	check := healthCheck{interval: cmp.Or(config.Healthcheck.Interval, defaultCheckInterval), startPeriod: config.Healthcheck.StartPeriod}
	switch test := config.Healthcheck.Test; {
	case test[0] == "CMD":
		check.command = test[1:]
	case test[0] == "CMD-SHELL" && len(config.Shell) > 0:
		check.command = slices.Concat(config.Shell, test[1:])
	case test[0] == "CMD-SHELL":
		check.command = slices.Concat([]string{"/bin/sh", "-c"}, test[1:])
	}
	return check
}

// probeUntilReady is like waitUntilReady, but calls passed as soon as the health check passes, and returns then if that
// is enough. A check's script may contain a `kill 1`. So a container that exits meanwhile is started once more and left
// to Docker, unless it may have finished its job.
func (s *Stack) probeUntilReady(ctx context.Context, n *node, since, verdictsFrom time.Time, passed func() (enough bool)) error {
	id := n.summary.ID
	probing, stopProbing := context.WithCancel(ctx)
	var prober sync.WaitGroup
	var ready bool
	prober.Go(func() {
		// A check that has just ended its container can exit with 0, but cannot run again.
		ready = s.probeUntilHealthy(probing, n) && passed() && s.succeeds(probing, id, n.check.command) && s.inFirstRun(probing, id)
		if ready {
			stopProbing()
		}
	})
	verdict := s.waitUntilReady(probing, id, since, verdictsFrom)
	stopProbing()
	if prober.Wait(); ready {
		return nil
	}
	if c, known := s.inspect(ctx, id); !known || c.State.Running || !n.isService && c.State.ExitCode <= signalled {
		return verdict
	}
	if err := s.start(ctx, n); err != nil {
		return err
	}
	return s.waitUntilReady(ctx, id, since, verdictsFrom)
}

// probeUntilHealthy runs a container's own health check until it passes. It gives up, and so leaves
// the verdict to Docker, once the container has restarted or its pauses have grown as long as Docker's.
func (s *Stack) probeUntilHealthy(ctx context.Context, n *node) bool {
	id, check := n.summary.ID, n.check
	if n.answered && s.succeeds(ctx, id, check.command) {
		return true
	}
	for delay := firstProbeDelay; delay < check.interval && pause(ctx, delay) == nil; delay += delay / 2 {
		if !s.inFirstRun(ctx, id) {
			return false
		}
		if s.succeeds(ctx, id, check.command) {
			return true
		}
	}
	return false
}

func (s *Stack) inFirstRun(ctx context.Context, id string) bool {
	c, known := s.inspect(ctx, id)
	return known && c.State.Running && c.RestartCount == 0
}

func (s *Stack) inspect(ctx context.Context, id string) (_ container.InspectResponse, known bool) {
	found, err := s.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	return found.Container, err == nil && found.Container.State != nil && found.Container.Config != nil
}

// succeeds runs a command with the container's user, folder and environment, as Docker runs a check.
func (s *Stack) succeeds(ctx context.Context, id string, command []string) bool {
	exec, err := s.ExecCreate(ctx, id, client.ExecCreateOptions{Cmd: command})
	if err != nil {
		return false
	}
	// Detached, since the client sets no bound on what it reads of an attached stream's head.
	if _, err := s.ExecStart(ctx, exec.ID, client.ExecStartOptions{Detach: true}); err != nil {
		return false
	}
	for delay := 5 * time.Millisecond; pause(ctx, delay) == nil; delay = min(delay+delay/4, time.Second) {
		result, err := s.ExecInspect(ctx, exec.ID, client.ExecInspectOptions{})
		if err != nil || !result.Running {
			return err == nil && result.PID != 0 && result.ExitCode == 0
		}
	}
	return false
}
