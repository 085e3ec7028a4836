package forkctl

import (
	"context"
	"errors"
	"log/slog"

	"bulkhead/internal/fault"
)

// The failures that a caller can do something about.
var (
	ErrExists       = fault.New(fault.Exists, "exists already").Try("Pick another name, or look at this one", "bulkhead", "repo", "status", "--name", fault.Repo)
	ErrInterrupted  = fault.New(fault.Busy, "was taken over").Try("See what it is doing, then try again", "bulkhead", "repo", "status", "--name", fault.Repo)
	ErrDown         = fault.New(fault.Failed, "is down").Try("Start it", "bulkhead", "repo", "up", "--name", fault.Repo)
	ErrShuttingDown = fault.Errorf(fault.Unreachable, "the daemon is shutting down").Try("Run the command again in a moment")

	errBadName      = fault.New(fault.Usage, "is not a valid name").Try("Use up to 63 lower-case letters, digits, dots, dashes and underscores, starting with a letter or digit")
	errRunning      = fault.New(fault.Failed, "is running").Try("Stop it first", "bulkhead", "repo", "down", "--name", fault.Repo)
	errBadGrant     = fault.New(fault.Usage, "cannot be granted").Try("Grant a grand the absolute path of a folder or file that only its containers use")
	errTooManyForks = fault.New(fault.Failed, "this host has as many forks as it allows").Try("Delete some, or raise forks.count in config.toml", "bulkhead", "repo", "list")
	errTooManyRepos = fault.New(fault.PoolFull, "this host has as many repos as it can hold").Try("Delete forks that you no longer need", "bulkhead", "repo", "list")
)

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
