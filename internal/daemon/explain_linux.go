package daemon

import (
	"errors"
	"os/exec"

	"golang.org/x/sys/unix"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

// explain adds remedies to the errors that carry none: the system's, and those whose remedy depends on
// this host's paths. repo is the call's subject.
func explain(err error, repo string) *fault.Error {
	_, known := errors.AsType[*fault.Error](err)
	shown := fault.Explain(err, repo)
	switch {
	case errors.Is(err, api.ErrCancelled):
		return fault.Errorf(fault.Cancelled, "cancelled")
	case known:
		return shown
	case errors.Is(err, secretsfs.ErrNoHostKey), errors.Is(err, secretsfs.ErrWrongHostKey), errors.Is(err, secretsfs.ErrSealedElsewhere):
		return shown.Try("Put the recovery key, or a copy of the host key, in its place, and restart the daemon",
			"sudo", "install", "-bD", "-m", "600", "recovery.key", secretsfs.HostKeyFile(api.Root(), api.HostKeyFile()))
	case errors.Is(err, unix.ENOSPC):
		return shown.Try("Free space on the host's disk, if that is full", "df", "-h").
			Try("A repo holds no more than its --size, which `bulkhead repo resize` raises")
	case errors.Is(err, exec.ErrNotFound):
		shown.Code = fault.Unsupported
	}
	return shown.Try("Check the host", "bulkhead", "doctor")
}
