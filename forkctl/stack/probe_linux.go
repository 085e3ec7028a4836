package stack

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/moby/moby/client"
)

const (
	defaultCheckInterval = 30 * time.Second
	firstProbeDelay      = 50 * time.Millisecond
)

type healthCheck struct {
	command  []string
	interval time.Duration
}

func (c healthCheck) exists() bool { return len(c.command) > 0 }

// healthCheckOf returns none for a container that cannot be inspected, whose start will say why.
func (s *Stack) healthCheckOf(ctx context.Context, id string) healthCheck {
	found, err := s.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	config := found.Container.Config
	if err != nil || config == nil || config.Healthcheck == nil || len(config.Healthcheck.Test) < 2 {
		return healthCheck{}
	}
	check := healthCheck{interval: cmp.Or(config.Healthcheck.Interval, defaultCheckInterval)}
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

// probeUntilHealthy runs a container's own health check until it passes. It gives up, and so
// leaves the verdict to Docker, once its pauses have grown as long as Docker's.
func (s *Stack) probeUntilHealthy(ctx context.Context, id string, check healthCheck) bool {
	for delay := firstProbeDelay; delay < check.interval && pause(ctx, delay) == nil; delay += delay / 2 {
		if s.succeeds(ctx, id, check.command) {
			return true
		}
	}
	return false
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
