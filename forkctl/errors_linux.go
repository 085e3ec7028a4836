package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/fault"
)

// The failures that a caller can do something about.
var (
	ErrBadName = fault.New(fault.Usage, "is not a valid name").
			Try("Use up to 63 lower-case letters, digits, dots, dashes and underscores, starting with a letter or digit")
	ErrNotFound    = fault.New(fault.NotFound, "does not exist").Try("See which repos there are", "bulkhead", "repo", "list")
	ErrExists      = fault.New(fault.Exists, "exists already").Try("Pick another name, or look at this one", "bulkhead", "repo", "status", "--name", fault.Repo)
	ErrBusy        = fault.New(fault.Busy, "is busy").Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", fault.Repo)
	ErrRunning     = fault.New(fault.Failed, "is running").Try("Stop it first", "bulkhead", "repo", "down", "--name", fault.Repo)
	ErrInterrupted = fault.New(fault.Busy, "was taken over").
			Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", fault.Repo)
	ErrDown         = fault.New(fault.Failed, "is down").Try("Start it", "bulkhead", "repo", "up", "--name", fault.Repo)
	ErrBadGrant     = fault.New(fault.Usage, "cannot be granted").Try("Grant a grand the absolute path of a folder or file that only its containers use")
	ErrNoCheckpoint = fault.New(fault.NotFound, "has no such checkpoint").
			Try("See which there are", "bulkhead", "repo", "checkpoints", "--name", fault.Repo)
	ErrNoWayBack          = fault.New(fault.PoolFull, "a grand is not changed without a checkpoint, and none could be taken").Try(HowToFreeSpace)
	ErrTooManyCheckpoints = fault.New(fault.Failed, fmt.Sprintf("has reached the limit of %d manual checkpoints", maxAskedCheckpoints)).
				Try("Remove some with `bulkhead repo forget`; to see them", "bulkhead", "repo", "checkpoints", "--name", fault.Repo)
	ErrTooManyForks = fault.New(fault.Failed, "this host has as many forks as it allows").
			Try("Delete some, or raise forks.count in config.toml", "bulkhead", "repo", "list")
	ErrTooManyRepos = fault.New(fault.PoolFull, "this host has as many repos as it can hold").
			Try("Delete forks that you no longer need, or give the pool more space", "bulkhead", "repo", "list")
	ErrShuttingDown = fault.Errorf(fault.Unreachable, "the daemon is shutting down").Try("Run the command again in a moment")
)

// HookError is a hook that did not exit with 0.
type HookError struct {
	Hook hooks.Hook
	Code int
	// LastLine of its output most often says why.
	LastLine string
}

func (e *HookError) Error() string {
	message := fmt.Sprintf("the %s hook failed with code %d", e.Hook, e.Code)
	if e.LastLine != "" {
		message += ": " + e.LastLine
	}
	return message
}

func (e *HookError) Unwrap() error {
	failed := fault.New(fault.Failed, "hook failed")
	if e.Hook == hooks.Fork {
		return failed.Try("Nobody gets into a fork until its fork() succeeds; fix it in the parent's hook file")
	}
	return failed.Try("Fix the compose file or hook in the repo's sandbox", "bulkhead", "term", "connect", "-r", fault.Repo)
}

// causedError shows why a context ended in place of the bare "context canceled" that a library returned.
type causedError struct{ cause, err error }

func (e *causedError) Error() string   { return e.cause.Error() }
func (e *causedError) Unwrap() []error { return []error{e.cause, e.err} }

func withCause(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	if cause == nil || !errors.Is(err, context.Canceled) || errors.Is(cause, context.Canceled) {
		return err
	}
	slog.Info("an operation was cut short", "cause", cause, "error", err)
	return &causedError{cause, err}
}
