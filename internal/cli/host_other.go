//go:build !linux

package cli

import (
	"context"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"bulkhead/internal/doctor"
	"bulkhead/internal/fault"
)

func hostCommands(*session) []*cobra.Command { return nil }

func (s *session) connectHere(context.Context) (io.ReadWriteCloser, error) {
	return nil, fault.Errorf(fault.Unreachable, "repos run on Linux, and this is %s", runtime.GOOS).Try("Name a Linux host with -m; to see them", "bulkhead", "machine", "list")
}

func (*session) awaitingDaemonExit(_ io.ReadWriteCloser, call func() error) error { return call() }

func checkHere() ([]doctor.Check, error) {
	_, err := new(session).connectHere(context.Background())
	return nil, err
}
