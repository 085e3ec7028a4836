// Package refusal defines the error with which any part of the proxy rejects a request. Unlike a policy's denial, it
// cannot be waived.
package refusal

import (
	"fmt"
	"net/http"
)

// Error becomes the client's reply and an audit record, so its text never quotes a secret.
type Error struct {
	Status  int
	Rule    string
	Message string
	Hint    string
}

func (e *Error) Error() string { return e.Message }

// New returns a refusal under the given rule.
func New(status int, rule, format string, args ...any) *Error {
	return &Error{Status: status, Rule: rule, Message: fmt.Sprintf(format, args...)}
}

// Malformed refuses a request that has no single clear meaning.
func Malformed(format string, args ...any) *Error {
	return New(http.StatusBadRequest, "malformed", format, args...)
}

// Forbidden refuses a request that is understood.
func Forbidden(rule, format string, args ...any) *Error {
	return New(http.StatusForbidden, rule, format, args...)
}

// WithHint adds what the caller can do instead.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}
