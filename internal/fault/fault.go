// Package fault lets an error carry its code and its remedies from where it happens to the user.
package fault

import (
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Code is the kind of an Error, for programs.
type Code string

// The codes.
const (
	Failed      Code = "failed"
	Usage       Code = "usage"
	Denied      Code = "denied"
	NotFound    Code = "not_found"
	Unreachable Code = "unreachable"
	Exists      Code = "exists"
	Busy        Code = "busy"
	PoolFull    Code = "pool_full"
	Unsupported Code = "unsupported"
	Cancelled   Code = "cancelled"
)

// ExitCode returns the process's exit code for an error of this kind.
func (c Code) ExitCode() int {
	switch c {
	case Usage:
		return 2
	case Denied:
		return 4
	case NotFound:
		return 5
	case Unreachable:
		return 6
	default:
		return 1
	}
}

// Error is a failure with its remedies.
type Error struct {
	Code      Code   `json:"code"`
	Message   string `json:"message"`
	Retryable bool   `json:"retryable"`
	Next      Next   `json:"next"`
	// sentinel is set if Message is only a part of the text of the errors that wrap this one.
	sentinel bool
}

// Next lists what the caller can do about an Error.
type Next struct {
	Options []Option `json:"options"`
}

// Option is one remedy. Run, if set, is a command that works as printed.
type Option struct {
	Description string `json:"description"`
	Run         string `json:"run,omitempty"`
}

// Errorf returns an Error without remedies.
func Errorf(code Code, format string, args ...any) *Error {
	retryable := code == Busy || code == Unreachable
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Retryable: retryable, Next: Next{[]Option{}}}
}

// New returns a sentinel error, for errors.Is. Users see the whole text of the error that wraps it.
func New(code Code, text string) *Error {
	e := Errorf(code, "%s", text)
	e.sentinel = true
	return e
}

// Repo, as a word of a sentinel's remedy, stands for the repo that the error is about.
const Repo = "%REPO%"

// RepoError is an error about one repo. Err's text follows the repo's name.
type RepoError struct {
	Name string
	Err  error
}

// InRepo returns a RepoError.
func InRepo(name string, err error) error { return &RepoError{name, err} }

func (e *RepoError) Error() string { return fmt.Sprintf("repo %q %v", e.Name, e.Err) }
func (e *RepoError) Unwrap() error { return e.Err }

// Explain returns err as users see it, with the code and remedies of the first Error in its chain.
// Remedies name repo, unless a RepoError names another. The result is the caller's to change.
func Explain(err error, repo string) *Error {
	known, ok := errors.AsType[*Error](err)
	if !ok {
		known = New(Failed, "")
	}
	shown := Error{Code: known.Code, Message: known.Message, Retryable: known.Retryable, Next: Next{append([]Option{}, known.Next.Options...)}}
	if !known.sentinel {
		return &shown
	}
	if about, ok := errors.AsType[*RepoError](err); ok {
		repo = about.Name
	}
	shown.Message = strings.ReplaceAll(err.Error(), "\n", "; ")
	for i, option := range shown.Next.Options {
		if repo == "" && strings.Contains(option.Run, Repo) {
			option.Run = ""
		}
		shown.Next.Options[i].Run = strings.ReplaceAll(option.Run, Repo, shellescape.Quote(repo))
	}
	return &shown
}

func (e *Error) Error() string { return e.Message }

// Try adds a remedy. The words of its command are quoted for a shell.
func (e *Error) Try(description string, command ...string) *Error {
	e.Next.Options = append(e.Next.Options, Option{description, shellescape.QuoteCommand(command)})
	return e
}

// Sentence returns the message and its remedies as one text.
func (e *Error) Sentence() string {
	parts := []string{e.Message}
	for _, option := range e.Next.Options {
		parts = append(parts, option.String())
	}
	return strings.Join(parts, ". ")
}

func (o Option) String() string {
	if o.Run == "" {
		return o.Description
	}
	return o.Description + ": " + o.Run
}
