package api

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
	CodeFailed      Code = "failed"
	CodeUsage       Code = "usage"
	CodeDenied      Code = "denied"
	CodeNotFound    Code = "not_found"
	CodeUnreachable Code = "unreachable"
	CodeExists      Code = "exists"
	CodeBusy        Code = "busy"
	CodePoolFull    Code = "pool_full"
	CodeUnsupported Code = "unsupported"
	CodeCancelled   Code = "cancelled"
)

// ExitCode returns the process's exit code for an error of this kind.
func (c Code) ExitCode() int {
	switch c {
	case CodeUsage:
		return 2
	case CodeDenied:
		return 4
	case CodeNotFound:
		return 5
	case CodeUnreachable:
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
	retryable := code == CodeBusy || code == CodeUnreachable
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Retryable: retryable, Next: Next{[]Option{}}}
}

// AsError returns the Error in err's chain, or else a plain failure.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Errorf(CodeFailed, "%v", err)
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
