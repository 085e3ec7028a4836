package api

import "bulkhead/internal/fault"

// Errors go over the wire as they are.
type (
	Code   = fault.Code
	Error  = fault.Error
	Next   = fault.Next
	Option = fault.Option
)

// The codes.
const (
	CodeFailed      = fault.Failed
	CodeUsage       = fault.Usage
	CodeDenied      = fault.Denied
	CodeNotFound    = fault.NotFound
	CodeUnreachable = fault.Unreachable
	CodeExists      = fault.Exists
	CodeBusy        = fault.Busy
	CodePoolFull    = fault.PoolFull
	CodeUnsupported = fault.Unsupported
	CodeCancelled   = fault.Cancelled
)

// Errorf returns an Error without remedies.
func Errorf(code Code, format string, args ...any) *Error { return fault.Errorf(code, format, args...) }

// AsError returns err as users see it.
func AsError(err error) *Error { return fault.Explain(err, "") }
