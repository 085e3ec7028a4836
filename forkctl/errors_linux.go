package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"bulkhead/forkctl/hooks"
)

// The failures that a caller can do something about.
var (
	ErrBadName            = errors.New("is not a valid name")
	ErrNotFound           = errors.New("does not exist")
	ErrExists             = errors.New("exists already")
	ErrBusy               = errors.New("is busy")
	ErrRunning            = errors.New("is running")
	ErrInterrupted        = errors.New("was taken over")
	ErrDown               = errors.New("is down")
	ErrBadGrant           = errors.New("cannot be granted")
	ErrNoCheckpoint       = errors.New("has no such checkpoint")
	ErrNoWayBack          = errors.New("a grand is not changed without a checkpoint, and none could be taken")
	ErrTooManyCheckpoints = errors.New("has as many checkpoints of its users' as it can keep")
	ErrTooManyForks       = errors.New("this host has as many forks as it allows")
	ErrTooManyRepos       = errors.New("this host has as many repos as it can hold")
	ErrShuttingDown       = errors.New("the daemon is shutting down")
)

// RepoError is one of the failures above, with the repo that it is about.
type RepoError struct {
	Name string
	Err  error
}

func (e *RepoError) Error() string { return fmt.Sprintf("repo %q %v", e.Name, e.Err) }
func (e *RepoError) Unwrap() error { return e.Err }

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
