package daemon

import (
	"errors"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// explain adds remedies to the errors that come from the system, and so carry none. repo is the call's subject.
func explain(err error, repo string) *api.Error {
	_, known := errors.AsType[*fault.Error](err)
	shown := fault.Explain(err, repo)
	as := func(code api.Code) *api.Error {
		return api.Errorf(code, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if aboutKeys := explainKeys(err, as); aboutKeys != nil {
		return aboutKeys
	}
	switch {
	case errors.Is(err, api.ErrCancelled):
		return api.Errorf(api.CodeCancelled, "cancelled")
	case known:
		return shown
	case errors.Is(err, unix.ENOSPC):
		return as(api.CodeFailed).Try("Free space on the host's disk, if that is full", "df", "-h").
			Try("A repo holds no more than its --size, which `bulkhead repo resize` raises")
	case errors.Is(err, exec.ErrNotFound):
		return as(api.CodeUnsupported).Try("See what this host lacks", "bulkhead", "doctor")
	default:
		return as(api.CodeFailed).Try("Check the host", "bulkhead", "doctor")
	}
}
