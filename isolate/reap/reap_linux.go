// Package reap reaps zombie processes, as the first process of a pid namespace must.
package reap

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Until collects every child that ends, orphans included, until pid does. It
// returns pid's exit code as a shell would: 128 plus the number of a signal.
func Until(pid int) (int, error) {
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("wait for process %d: %w", pid, err)
		case ended == pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case ended == pid:
			return status.ExitStatus(), nil
		}
	}
}
